"""Avro records, with their schemas from a Schema Registry."""

import re
from typing import Any

from confluent_kafka.serialization import MessageField, SerializationContext

from churnwatch.features.errors import ChurnwatchError

_SCHEMA_NOT_FOUND = 40403


class AvroReader:
    def __init__(self, url: str) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError
            from confluent_kafka.schema_registry.avro import AvroDeserializer
        except ImportError:
            raise ChurnwatchError("Avro needs an extra: pip install 'churnwatch[avro]'.") from None
        self._shown_url = re.sub(r"//[^/]*@", "//", url)
        self._registry_error = SchemaRegistryError
        try:
            self._deserialize = AvroDeserializer(SchemaRegistryClient({"url": url}))
        except ValueError:
            raise ChurnwatchError(f"--schema-registry must be an http or https URL, not {self._shown_url}.") from None

    def read(self, message: Any) -> Any:
        """Raises ValueError if the record is at fault. If the registry is, the relay stops and loses nothing."""
        context = SerializationContext(message.topic(), MessageField.VALUE, message.headers())
        try:
            return self._deserialize(message.value(), context)
        except Exception as error:  # the decoder raises many kinds for bytes that don't fit the schema
            refused = isinstance(error, self._registry_error) and error.error_code != _SCHEMA_NOT_FOUND
            if refused or type(error).__module__.startswith(("httpx", "httpcore", "ssl")):
                raise ChurnwatchError(f"The Schema Registry at {self._shown_url} failed: {error}.") from None
            raise ValueError(f"neither JSON nor Avro with a known schema ({error})") from None
