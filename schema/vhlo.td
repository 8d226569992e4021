// The ops of VHLO, the versioned form of StableHLO: each one's name, the release that
// added it, and its attributes. Renew this file with schema/generate_vhlo.py.

def : VHLO_Op<"abs_v1", "0.9.0"> {}
def : VHLO_Op<"add_v1", "0.9.0"> {}
def : VHLO_Op<"after_all_v1", "0.9.0"> {}
def : VHLO_Op<"all_gather_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$all_gather_dim, VHLO_AnyAttr:$replica_groups, VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$use_global_device_ids); }
def : VHLO_Op<"all_gather_v2", "1.5.0"> { let arguments = (ins VHLO_AnyAttr:$all_gather_dim, VHLO_AnyAttr:$replica_groups, VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$use_global_device_ids); }
def : VHLO_Op<"all_reduce_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$replica_groups, VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$use_global_device_ids); }
def : VHLO_Op<"all_reduce_v2", "1.5.0"> { let arguments = (ins VHLO_AnyAttr:$replica_groups, VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$use_global_device_ids); }
def : VHLO_Op<"all_to_all_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$split_dimension, VHLO_AnyAttr:$concat_dimension, VHLO_AnyAttr:$split_count, VHLO_AnyAttr:$replica_groups, VHLO_AnyAttr:$channel_id); }
def : VHLO_Op<"all_to_all_v2", "1.5.0"> { let arguments = (ins VHLO_AnyAttr:$split_dimension, VHLO_AnyAttr:$concat_dimension, VHLO_AnyAttr:$split_count, VHLO_AnyAttr:$replica_groups, VHLO_AnyAttr:$channel_id); }
def : VHLO_Op<"and_v1", "0.9.0"> {}
def : VHLO_Op<"async_done_v1", "1.15.0"> {}
def : VHLO_Op<"async_start_v1", "1.15.0"> {}
def : VHLO_Op<"atan2_v1", "0.9.0"> {}
def : VHLO_Op<"batch_norm_grad_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$epsilon, VHLO_AnyAttr:$feature_index); }
def : VHLO_Op<"batch_norm_inference_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$epsilon, VHLO_AnyAttr:$feature_index); }
def : VHLO_Op<"batch_norm_training_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$epsilon, VHLO_AnyAttr:$feature_index); }
def : VHLO_Op<"bitcast_convert_v1", "0.9.0"> {}
def : VHLO_Op<"broadcast_in_dim_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$broadcast_dimensions); }
def : VHLO_Op<"broadcast_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$broadcast_sizes); }
def : VHLO_Op<"call_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$callee); }
def : VHLO_Op<"case_v1", "0.9.0"> {}
def : VHLO_Op<"cbrt_v1", "0.9.0"> {}
def : VHLO_Op<"cbrt_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"ceil_v1", "0.9.0"> {}
def : VHLO_Op<"cholesky_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$lower); }
def : VHLO_Op<"clamp_v1", "0.9.0"> {}
def : VHLO_Op<"collective_broadcast_v1", "0.16.0"> { let arguments = (ins VHLO_AnyAttr:$replica_groups, VHLO_AnyAttr:$channel_id); }
def : VHLO_Op<"collective_broadcast_v2", "1.20.0"> { let arguments = (ins VHLO_AnyAttr:$replica_groups, VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$has_dynamic_root); }
def : VHLO_Op<"collective_permute_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$source_target_pairs, VHLO_AnyAttr:$channel_id); }
def : VHLO_Op<"collective_reduce_v1", "1.19.0"> { let arguments = (ins VHLO_AnyAttr:$replica_groups, VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$use_global_device_ids, VHLO_AnyAttr:$has_dynamic_root); }
def : VHLO_Op<"compare_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$comparison_direction, VHLO_AnyAttr:$compare_type); }
def : VHLO_Op<"complex_v1", "0.9.0"> {}
def : VHLO_Op<"composite_v1", "0.19.0"> { let arguments = (ins VHLO_AnyAttr:$name, VHLO_AnyAttr:$composite_attributes, VHLO_AnyAttr:$decomposition, VHLO_AnyAttr:$version); }
def : VHLO_Op<"composite_v2", "1.14.0"> { let arguments = (ins VHLO_AnyAttr:$name, VHLO_AnyAttr:$composite_attributes, VHLO_AnyAttr:$decomposition, VHLO_AnyAttr:$version); }
def : VHLO_Op<"concatenate_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$dimension); }
def : VHLO_Op<"constant_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$value); }
def : VHLO_Op<"convert_v1", "0.9.0"> {}
def : VHLO_Op<"convolution_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$window_strides, VHLO_AnyAttr:$padding, VHLO_AnyAttr:$lhs_dilation, VHLO_AnyAttr:$rhs_dilation, VHLO_AnyAttr:$window_reversal, VHLO_AnyAttr:$input_batch_dimension, VHLO_AnyAttr:$input_feature_dimension, VHLO_AnyAttr:$input_spatial_dimensions, VHLO_AnyAttr:$kernel_input_feature_dimension, VHLO_AnyAttr:$kernel_output_feature_dimension, VHLO_AnyAttr:$kernel_spatial_dimensions, VHLO_AnyAttr:$output_batch_dimension, VHLO_AnyAttr:$output_feature_dimension, VHLO_AnyAttr:$output_spatial_dimensions, VHLO_AnyAttr:$feature_group_count, VHLO_AnyAttr:$batch_group_count, VHLO_AnyAttr:$precision_config); }
def : VHLO_Op<"cosine_v1", "0.9.0"> {}
def : VHLO_Op<"cosine_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"count_leading_zeros_v1", "0.9.0"> {}
def : VHLO_Op<"create_token_v1", "0.9.0"> {}
def : VHLO_Op<"cross-replica-sum_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$replica_groups); }
def : VHLO_Op<"custom_call_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$call_target_name, VHLO_AnyAttr:$has_side_effect, VHLO_AnyAttr:$backend_config, VHLO_AnyAttr:$api_version, VHLO_AnyAttr:$called_computations, VHLO_AnyAttr:$operand_layouts, VHLO_AnyAttr:$result_layouts, VHLO_AnyAttr:$output_operand_aliases); }
def : VHLO_Op<"custom_call_v2", "1.18.0"> { let arguments = (ins VHLO_AnyAttr:$call_target_name, VHLO_AnyAttr:$has_side_effect, VHLO_AnyAttr:$backend_config, VHLO_AnyAttr:$api_version, VHLO_AnyAttr:$called_computations, VHLO_AnyAttr:$operand_layouts, VHLO_AnyAttr:$result_layouts, VHLO_AnyAttr:$output_operand_aliases, VHLO_AnyAttr:$result_tilings); }
def : VHLO_Op<"divide_v1", "0.9.0"> {}
def : VHLO_Op<"dot_general_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$lhs_batching_dimensions, VHLO_AnyAttr:$rhs_batching_dimensions, VHLO_AnyAttr:$lhs_contracting_dimensions, VHLO_AnyAttr:$rhs_contracting_dimensions, VHLO_AnyAttr:$precision_config); }
def : VHLO_Op<"dot_general_v2", "1.6.0"> { let arguments = (ins VHLO_AnyAttr:$lhs_batching_dimensions, VHLO_AnyAttr:$rhs_batching_dimensions, VHLO_AnyAttr:$lhs_contracting_dimensions, VHLO_AnyAttr:$rhs_contracting_dimensions, VHLO_AnyAttr:$precision_config, VHLO_AnyAttr:$lhs_precision_type, VHLO_AnyAttr:$rhs_precision_type, VHLO_AnyAttr:$accumulation_type, VHLO_AnyAttr:$lhs_component_count, VHLO_AnyAttr:$rhs_component_count, VHLO_AnyAttr:$num_primitive_operations, VHLO_AnyAttr:$allow_imprecise_accumulation); }
def : VHLO_Op<"dot_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$precision_config); }
def : VHLO_Op<"dynamic_broadcast_in_dim_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$broadcast_dimensions, VHLO_AnyAttr:$known_expanding_dimensions, VHLO_AnyAttr:$known_nonexpanding_dimensions); }
def : VHLO_Op<"dynamic_conv_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$window_strides, VHLO_AnyAttr:$padding, VHLO_AnyAttr:$lhs_dilation, VHLO_AnyAttr:$rhs_dilation, VHLO_AnyAttr:$window_reversal, VHLO_AnyAttr:$input_batch_dimension, VHLO_AnyAttr:$input_feature_dimension, VHLO_AnyAttr:$input_spatial_dimensions, VHLO_AnyAttr:$kernel_input_feature_dimension, VHLO_AnyAttr:$kernel_output_feature_dimension, VHLO_AnyAttr:$kernel_spatial_dimensions, VHLO_AnyAttr:$output_batch_dimension, VHLO_AnyAttr:$output_feature_dimension, VHLO_AnyAttr:$output_spatial_dimensions, VHLO_AnyAttr:$feature_group_count, VHLO_AnyAttr:$batch_group_count, VHLO_AnyAttr:$precision_config); }
def : VHLO_Op<"dynamic_conv_v2", "0.20.0"> { let arguments = (ins VHLO_AnyAttr:$window_strides, VHLO_AnyAttr:$lhs_dilation, VHLO_AnyAttr:$rhs_dilation, VHLO_AnyAttr:$window_reversal, VHLO_AnyAttr:$input_batch_dimension, VHLO_AnyAttr:$input_feature_dimension, VHLO_AnyAttr:$input_spatial_dimensions, VHLO_AnyAttr:$kernel_input_feature_dimension, VHLO_AnyAttr:$kernel_output_feature_dimension, VHLO_AnyAttr:$kernel_spatial_dimensions, VHLO_AnyAttr:$output_batch_dimension, VHLO_AnyAttr:$output_feature_dimension, VHLO_AnyAttr:$output_spatial_dimensions, VHLO_AnyAttr:$feature_group_count, VHLO_AnyAttr:$batch_group_count, VHLO_AnyAttr:$precision_config); }
def : VHLO_Op<"dynamic_gather_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$offset_dims, VHLO_AnyAttr:$collapsed_slice_dims, VHLO_AnyAttr:$start_index_map, VHLO_AnyAttr:$index_vector_dim, VHLO_AnyAttr:$indices_are_sorted); }
def : VHLO_Op<"dynamic_gather_v2", "1.1.0"> { let arguments = (ins VHLO_AnyAttr:$offset_dims, VHLO_AnyAttr:$collapsed_slice_dims, VHLO_AnyAttr:$operand_batching_dims, VHLO_AnyAttr:$start_indices_batching_dims, VHLO_AnyAttr:$start_index_map, VHLO_AnyAttr:$index_vector_dim, VHLO_AnyAttr:$indices_are_sorted); }
def : VHLO_Op<"dynamic_iota_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$iota_dimension); }
def : VHLO_Op<"dynamic_pad_v1", "0.9.0"> {}
def : VHLO_Op<"dynamic_reshape_v1", "0.9.0"> {}
def : VHLO_Op<"dynamic_slice_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$slice_sizes); }
def : VHLO_Op<"dynamic_update_slice_v1", "0.9.0"> {}
def : VHLO_Op<"einsum_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$einsum_config); }
def : VHLO_Op<"exponential_minus_one_v1", "0.9.0"> {}
def : VHLO_Op<"exponential_minus_one_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"exponential_v1", "0.9.0"> {}
def : VHLO_Op<"exponential_v2", "1.9.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"fft_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$fft_type, VHLO_AnyAttr:$fft_length); }
def : VHLO_Op<"floor_v1", "0.9.0"> {}
def : VHLO_Op<"func_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$sym_name, VHLO_AnyAttr:$function_type, VHLO_AnyAttr:$sym_visibility, VHLO_AnyAttr:$arg_attrs, VHLO_AnyAttr:$res_attrs); }
def : VHLO_Op<"gather_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$offset_dims, VHLO_AnyAttr:$collapsed_slice_dims, VHLO_AnyAttr:$start_index_map, VHLO_AnyAttr:$index_vector_dim, VHLO_AnyAttr:$slice_sizes, VHLO_AnyAttr:$indices_are_sorted); }
def : VHLO_Op<"gather_v2", "1.1.0"> { let arguments = (ins VHLO_AnyAttr:$offset_dims, VHLO_AnyAttr:$collapsed_slice_dims, VHLO_AnyAttr:$operand_batching_dims, VHLO_AnyAttr:$start_indices_batching_dims, VHLO_AnyAttr:$start_index_map, VHLO_AnyAttr:$index_vector_dim, VHLO_AnyAttr:$slice_sizes, VHLO_AnyAttr:$indices_are_sorted); }
def : VHLO_Op<"get_dimension_size_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$dimension); }
def : VHLO_Op<"get_tuple_element_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$index); }
def : VHLO_Op<"if_v1", "0.9.0"> {}
def : VHLO_Op<"imag_v1", "0.9.0"> {}
def : VHLO_Op<"infeed_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$infeed_config, VHLO_AnyAttr:$layout); }
def : VHLO_Op<"iota_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$iota_dimension); }
def : VHLO_Op<"is_finite_v1", "0.9.0"> {}
def : VHLO_Op<"log_plus_one_v1", "0.9.0"> {}
def : VHLO_Op<"log_plus_one_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"log_v1", "0.9.0"> {}
def : VHLO_Op<"log_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"logistic_v1", "0.9.0"> {}
def : VHLO_Op<"logistic_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"map_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$dimensions); }
def : VHLO_Op<"maximum_v1", "0.9.0"> {}
def : VHLO_Op<"minimum_v1", "0.9.0"> {}
def : VHLO_Op<"multiply_v1", "0.9.0"> {}
def : VHLO_Op<"negate_v1", "0.9.0"> {}
def : VHLO_Op<"not_v1", "0.9.0"> {}
def : VHLO_Op<"optimization_barrier_v1", "0.9.0"> {}
def : VHLO_Op<"or_v1", "0.9.0"> {}
def : VHLO_Op<"outfeed_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$outfeed_config); }
def : VHLO_Op<"pad_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$edge_padding_low, VHLO_AnyAttr:$edge_padding_high, VHLO_AnyAttr:$interior_padding); }
def : VHLO_Op<"partition_id_v1", "0.9.0"> {}
def : VHLO_Op<"popcnt_v1", "0.9.0"> {}
def : VHLO_Op<"power_v1", "0.9.0"> {}
def : VHLO_Op<"real_dynamic_slice_v1", "0.9.0"> {}
def : VHLO_Op<"real_v1", "0.9.0"> {}
def : VHLO_Op<"recv_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$channel_type, VHLO_AnyAttr:$is_host_transfer); }
def : VHLO_Op<"recv_v2", "1.12.0"> { let arguments = (ins VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$channel_type, VHLO_AnyAttr:$is_host_transfer, VHLO_AnyAttr:$source_target_pairs); }
def : VHLO_Op<"reduce_precision_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$exponent_bits, VHLO_AnyAttr:$mantissa_bits); }
def : VHLO_Op<"reduce_scatter_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$scatter_dimension, VHLO_AnyAttr:$replica_groups, VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$use_global_device_ids); }
def : VHLO_Op<"reduce_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$dimensions); }
def : VHLO_Op<"reduce_window_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$window_dimensions, VHLO_AnyAttr:$window_strides, VHLO_AnyAttr:$base_dilations, VHLO_AnyAttr:$window_dilations, VHLO_AnyAttr:$padding); }
def : VHLO_Op<"remainder_v1", "0.9.0"> {}
def : VHLO_Op<"replica_id_v1", "0.9.0"> {}
def : VHLO_Op<"reshape_v1", "0.9.0"> {}
def : VHLO_Op<"return_v1", "0.9.0"> {}
def : VHLO_Op<"reverse_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$dimensions); }
def : VHLO_Op<"rng_bit_generator_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$rng_algorithm); }
def : VHLO_Op<"rng_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$rng_distribution); }
def : VHLO_Op<"round_nearest_afz_v1", "0.9.0"> {}
def : VHLO_Op<"round_nearest_even_v1", "0.9.0"> {}
def : VHLO_Op<"rsqrt_v1", "0.9.0"> {}
def : VHLO_Op<"rsqrt_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"scatter_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$update_window_dims, VHLO_AnyAttr:$inserted_window_dims, VHLO_AnyAttr:$scatter_dims_to_operand_dims, VHLO_AnyAttr:$index_vector_dim, VHLO_AnyAttr:$indices_are_sorted, VHLO_AnyAttr:$unique_indices); }
def : VHLO_Op<"scatter_v2", "1.1.0"> { let arguments = (ins VHLO_AnyAttr:$update_window_dims, VHLO_AnyAttr:$inserted_window_dims, VHLO_AnyAttr:$input_batching_dims, VHLO_AnyAttr:$scatter_indices_batching_dims, VHLO_AnyAttr:$scatter_dims_to_operand_dims, VHLO_AnyAttr:$index_vector_dim, VHLO_AnyAttr:$indices_are_sorted, VHLO_AnyAttr:$unique_indices); }
def : VHLO_Op<"select_and_scatter_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$window_dimensions, VHLO_AnyAttr:$window_strides, VHLO_AnyAttr:$padding); }
def : VHLO_Op<"select_v1", "0.9.0"> {}
def : VHLO_Op<"send_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$channel_type, VHLO_AnyAttr:$is_host_transfer); }
def : VHLO_Op<"send_v2", "1.12.0"> { let arguments = (ins VHLO_AnyAttr:$channel_id, VHLO_AnyAttr:$channel_type, VHLO_AnyAttr:$is_host_transfer, VHLO_AnyAttr:$source_target_pairs); }
def : VHLO_Op<"set_dimension_size_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$dimension); }
def : VHLO_Op<"shift_left_v1", "0.9.0"> {}
def : VHLO_Op<"shift_right_arithmetic_v1", "0.9.0"> {}
def : VHLO_Op<"shift_right_logical_v1", "0.9.0"> {}
def : VHLO_Op<"sign_v1", "0.9.0"> {}
def : VHLO_Op<"sine_v1", "0.9.0"> {}
def : VHLO_Op<"sine_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"slice_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$start_indices, VHLO_AnyAttr:$limit_indices, VHLO_AnyAttr:$strides); }
def : VHLO_Op<"sort_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$dimension, VHLO_AnyAttr:$is_stable); }
def : VHLO_Op<"sqrt_v1", "0.9.0"> {}
def : VHLO_Op<"sqrt_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"subtract_v1", "0.9.0"> {}
def : VHLO_Op<"tan_v1", "1.4.0"> {}
def : VHLO_Op<"tan_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"tanh_v1", "0.9.0"> {}
def : VHLO_Op<"tanh_v2", "1.10.0"> { let arguments = (ins VHLO_AnyAttr:$result_accuracy); }
def : VHLO_Op<"torch_index_select_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$dim, VHLO_AnyAttr:$batch_dims); }
def : VHLO_Op<"transpose_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$permutation); }
def : VHLO_Op<"triangular_solve_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$left_side, VHLO_AnyAttr:$lower, VHLO_AnyAttr:$unit_diagonal, VHLO_AnyAttr:$transpose_a); }
def : VHLO_Op<"tuple_v1", "0.9.0"> {}
def : VHLO_Op<"unary_einsum_v1", "0.9.0"> { let arguments = (ins VHLO_AnyAttr:$einsum_config); }
def : VHLO_Op<"uniform_dequantize_v1", "0.9.0"> {}
def : VHLO_Op<"uniform_quantize_v1", "0.9.0"> {}
def : VHLO_Op<"while_v1", "0.9.0"> {}
def : VHLO_Op<"xor_v1", "0.9.0"> {}
