"""What schemathesis needs to know of mayfly, beyond its OpenAPI document."""
