"""A batch size that the export built in, in a model whose inputs leave it open."""
