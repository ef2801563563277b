"""The prefix as a device gets it: traced to ONNX, and then in half precision or in int8."""
