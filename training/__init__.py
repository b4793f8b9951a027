"""Labels, methods, evaluation, export, reports and the simulator."""
