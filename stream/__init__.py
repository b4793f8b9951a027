"""Scoring and the alert policy, and around them Redis, Kafka and the Faust app."""
