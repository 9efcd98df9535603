"""The order in which `fix()` tries the safe passes."""

from graphkit.infer.analysis import Analysis
from graphkit.rewrite import registry
from graphkit.rewrite.registry import Pass
from graphkit.rewrite.runner import Outcome, apply_offered

# After each pass that changes the model, `fix()` starts again from the top: later passes trust the earlier ones' work.
FIX_ORDER = (
    # Structure.
    "drop_repeated_sources",
    "rename_rewritten_values",
    "sort_nodes",
    "rename_duplicate_nodes",
    "copy_returned_values",
    "clear_domain_aliases",
    "convert_attributes",
    "trim_empty_operands",
    "name_graphs",
    # Operators and versions.
    "move_to_domain",
    "add_opset_imports",
    "set_ir_version",
    "lower_opset",
    "upgrade_old_opset",
    "align_function_opsets",
    "align_prelu_slopes",
    "align_quantization_axis",
    "attributes_to_inputs",
    "drop_redundant_arguments",
    "hoist_dequantization",
    "match_opset_form",
    "raise_opset_for_operators",
    "replace_deprecated_operators",
    "replace_foreign_operators",
    "replace_retired_operators",
    "reshape_fill_value",
    "spell_choices",
    "spell_rnn_activations",
    "transpose_rnn_layout",
    "constant_fill_to_constant_like",
    "constant_like_to_constant_of_shape",
    # Dtypes.
    "type_sequences",
    "loop_cond_to_bool",
    "specialize_functions",
    "cast_conditions_to_bool",
    "finish_half_conversion",
    "cast_indices",
    "cast_masks",
    "cast_operands",
    "unify_dtypes",
    "raise_opset_for_dtypes",
    "compute_in_supported_dtype",
    "lower_opset_for_kernels",
    "correct_declared_dtypes",
    "type_subgraph_ports",
    # Shapes and declarations.
    "expand_minus_one_to_one",
    "fit_inputs_to_initializers",
    "fit_kernel_limits",
    "free_batch_size",
    "reshape_arguments",
    "reshape_empty_selections",
    "name_negative_dims",
    "refresh_shapes",
    "separate_dim_names",
    "declare_ports",
    # Tidying.
    "drop_unnamed_initializers",
    "remove_initializers_from_inputs",
    "remove_dead_code",
    "list_initializers_as_inputs",
)


def fix(analysis: Analysis) -> Outcome:
    return apply_offered(analysis, FIX_ORDER)


def list_passes() -> list[Pass]:
    """The safe ones in `fix()`'s order, then the opt-in ones, then the user's own."""
    others = [one for one in registry.PASSES.values() if one.name not in FIX_ORDER]
    return [
        *(registry.PASSES[name] for name in FIX_ORDER),
        *sorted(others, key=lambda one: (not one.built_in, one.name)),
    ]
