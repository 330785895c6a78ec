"""The backends that run a graph: batch, row, inverse and ONNX."""
