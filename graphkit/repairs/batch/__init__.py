"""A batch size or a length that the export built in, in a model whose inputs leave it open.

The walk keeps two facts for each value: its shape in the export, and its shape once the nodes before it are rewritten.
For a batch it also tracks which axis holds the samples and how many entries apart they lie. For a length it tracks the
factors of each merged axis, and asks earlier nodes for the sizes that later ones need.
"""
