"""A support desk as a web service: a memory per customer, approved refunds and durable runs."""
