"""Every paid call goes through `calls.Attempt.pay`."""
