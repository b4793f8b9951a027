"""The retention desk: what each partition's owner records in Redis, and the page, API and lists that read it."""
