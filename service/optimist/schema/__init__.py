"""The shapes of requests and answers, shared by validation and the OpenAPI document."""
