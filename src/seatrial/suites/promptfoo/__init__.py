"""Converting a promptfoo config. Start at `config.import_promptfoo`."""
