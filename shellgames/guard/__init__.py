"""The post-processor: nothing that a model wrote reaches a visitor before it has passed here."""
