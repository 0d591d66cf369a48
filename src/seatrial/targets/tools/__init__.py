"""An agent's tools: `base.Tool`, the `toolbox`, the `loop` and the `sandbox`."""
