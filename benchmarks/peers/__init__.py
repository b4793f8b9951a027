"""churnwatch beside Faust, Quix Streams and Kafka Streams, all doing one job on one topic."""
