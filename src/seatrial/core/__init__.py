"""The values that every layer shares: Case, Trace, Result, Run, Outcome and the errors."""
