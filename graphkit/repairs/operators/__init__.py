"""Nodes that break their operator's definition, or that an exporter wrote wrongly."""
