"""Streaming churn and complaint-cause scoring for telecom operators."""
