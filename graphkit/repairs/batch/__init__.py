"""A batch size or a length that the export built in, in a model whose inputs leave it open."""
