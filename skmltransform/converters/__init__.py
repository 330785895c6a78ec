"""ONNX conversion, validation and execution of the pipeline steps after the preprocessing."""
