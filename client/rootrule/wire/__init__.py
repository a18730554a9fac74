"""The value types as protobuf messages, and tables as bytes. The services use these too."""
