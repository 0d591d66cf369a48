"""`seatrial serve`: Prefect's server, and the `deployments` that it runs."""
