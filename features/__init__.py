"""Events, files, the fold and the bundle format. Nothing here uses the network."""

import os

# onnxruntime reports its use to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
