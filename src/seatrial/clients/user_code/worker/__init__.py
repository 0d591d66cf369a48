"""All that runs inside a worker, whose program is `serve`.

It needs only the standard library of Python 3.9, so its imports are relative and never of Seatrial.
"""
