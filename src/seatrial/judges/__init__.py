"""Whether a judge can be trusted: `calibrate`, `controls` and `qualification`."""
