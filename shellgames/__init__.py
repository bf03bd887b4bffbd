"""The core: memory, shell, programs and the model path. It knows neither Ray nor SSH."""
