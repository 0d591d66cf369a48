"""What a user should know that is not an error. The CLI prints it on standard error."""

import logging

log = logging.getLogger("seatrial")
