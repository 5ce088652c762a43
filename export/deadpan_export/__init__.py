"""What makes a model bundle. The service never imports it."""

import warnings

import deadpan  # noqa: F401  (turns off ONNX Runtime's telemetry before Optimum loads it)

# Users cannot follow PEFT's advice to upgrade: Optimum needs Transformers 4.
warnings.filterwarnings("ignore", "Support for Transformers < 5", FutureWarning)
# The Trainer says this whenever two checkpoints are under a second apart.
warnings.filterwarnings("ignore", "mtime may not be reliable", UserWarning)
