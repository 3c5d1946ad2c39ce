<abi-corpus version='2.1'>
  <elf-variable-symbols>
    <elf-symbol name='enum_kops_activation' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_kops_exec_flag' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_kops_origin' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_kops_status_code' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_kops_system_flag' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_kops_tune_policy' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_add' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_append_kv' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_attention' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_attention_backward' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_cache_dir' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_last_error' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_layout_create' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_layout_describe' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_layout_destroy' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_layout_prepare' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_matmul' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_merge_attention' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_num_threads' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_set_cache_dir' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_set_num_threads' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_softmax' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_softmax_backward' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_sparse_dds' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_sparse_dsd' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_sparse_sdd' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_sparse_softmax' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_sparse_softmax_backward' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_system_describe' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_kops_version' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-variable-symbols>
  <abi-instr address-size='64' path='probe.c' language='LANG_C99'>
    <type-decl name='char' size-in-bits='8' id='type-id-1'/>
    <type-decl name='double' size-in-bits='64' id='type-id-2'/>
    <enum-decl name='kops_activation' id='type-id-3'>
      <underlying-type type-id='type-id-4'/>
      <enumerator name='KOPS_ACTIVATION_NONE' value='0'/>
      <enumerator name='KOPS_ACTIVATION_RELU' value='1'/>
      <enumerator name='KOPS_ACTIVATION_GELU' value='2'/>
      <enumerator name='KOPS_ACTIVATION_GELU_TANH' value='3'/>
      <enumerator name='KOPS_ACTIVATION_SILU' value='4'/>
    </enum-decl>
    <enum-decl name='kops_exec_flag' id='type-id-5'>
      <underlying-type type-id='type-id-4'/>
      <enumerator name='KOPS_DETERMINISTIC' value='1'/>
      <enumerator name='KOPS_CHECK_INDICES' value='2'/>
      <enumerator name='KOPS_DRY_RUN' value='4'/>
    </enum-decl>
    <enum-decl name='kops_origin' id='type-id-6'>
      <underlying-type type-id='type-id-4'/>
      <enumerator name='KOPS_ORIGIN_DEFAULT' value='0'/>
      <enumerator name='KOPS_ORIGIN_CACHED' value='1'/>
      <enumerator name='KOPS_ORIGIN_TUNED' value='2'/>
      <enumerator name='KOPS_ORIGIN_FORCED' value='3'/>
    </enum-decl>
    <enum-decl name='kops_status_code' id='type-id-7'>
      <underlying-type type-id='type-id-4'/>
      <enumerator name='KOPS_OK' value='0'/>
      <enumerator name='KOPS_ERR_INVALID' value='1'/>
      <enumerator name='KOPS_ERR_UNSUPPORTED' value='2'/>
      <enumerator name='KOPS_ERR_NO_MEMORY' value='3'/>
      <enumerator name='KOPS_ERR_DEVICE' value='4'/>
      <enumerator name='KOPS_ERR_INTERNAL' value='5'/>
    </enum-decl>
    <enum-decl name='kops_system_flag' id='type-id-8'>
      <underlying-type type-id='type-id-4'/>
      <enumerator name='KOPS_SELF_TEST' value='1'/>
    </enum-decl>
    <enum-decl name='kops_tune_policy' id='type-id-9'>
      <underlying-type type-id='type-id-4'/>
      <enumerator name='KOPS_TUNE_DEFAULT' value='0'/>
      <enumerator name='KOPS_TUNE_CACHED' value='1'/>
      <enumerator name='KOPS_TUNE_ON' value='2'/>
      <enumerator name='KOPS_TUNE_OFF' value='3'/>
    </enum-decl>
    <type-decl name='int' size-in-bits='32' id='type-id-10'/>
    <type-decl name='long int' size-in-bits='64' id='type-id-11'/>
    <class-decl name='kops_append_kv_opts' size-in-bits='256' is-struct='yes' visibility='default' id='type-id-12'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='starts' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='lens' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='page_table' type-id='type-id-14' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_attention_opts' size-in-bits='1664' is-struct='yes' visibility='default' id='type-id-15'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='scale' type-id='type-id-16' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='softcap' type-id='type-id-2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='causal' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='window_left' type-id='type-id-18' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='window_right' type-id='type-id-18' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='q_position' type-id='type-id-18' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='bias' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='mask' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='alibi_slopes' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='sinks' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='q_starts' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='q_lens' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='k_starts' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='k_lens' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='page_table' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='max_q_len' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='max_k_len' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='dropout' type-id='type-id-2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='seed' type-id='type-id-19' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='seed_tensor' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='layout' type-id='type-id-20' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_exec' size-in-bits='448' is-struct='yes' visibility='default' id='type-id-21'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='stream' type-id='type-id-22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='workspace' type-id='type-id-22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='workspace_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='flags' type-id='type-id-23' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='tune' type-id='type-id-24' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='kernel' type-id='type-id-25' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='report' type-id='type-id-26' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_layout_info' size-in-bits='448' is-struct='yes' visibility='default' id='type-id-27'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='block_size' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='shared' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='heads' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='rows' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='columns' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='blocks' type-id='type-id-17' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_matmul_opts' size-in-bits='512' is-struct='yes' visibility='default' id='type-id-28'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='alpha' type-id='type-id-16' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='beta' type-id='type-id-2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='bias' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='scale_a' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='scale_b' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='activation' type-id='type-id-24' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='tf32' type-id='type-id-24' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_optional_f64' size-in-bits='128' is-struct='yes' visibility='default' id='type-id-29'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='value' type-id='type-id-2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='is_set' type-id='type-id-17' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_optional_i64' size-in-bits='128' is-struct='yes' visibility='default' id='type-id-30'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='value' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='is_set' type-id='type-id-17' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_report' size-in-bits='576' is-struct='yes' visibility='default' id='type-id-31'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='kernel' type-id='type-id-25' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='origin' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='workspace_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='candidates' type-id='type-id-32' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='candidate_count' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='declined' type-id='type-id-32' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='declined_reasons' type-id='type-id-32' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='declined_count' type-id='type-id-13' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_softmax_opts' size-in-bits='512' is-struct='yes' visibility='default' id='type-id-33'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='axis' type-id='type-id-18' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='scale' type-id='type-id-16' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='bias' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='mask' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='log' type-id='type-id-17' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_sparse_matmul_opts' size-in-bits='128' is-struct='yes' visibility='default' id='type-id-34'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='transpose_sparse' type-id='type-id-24' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='tf32' type-id='type-id-24' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_sparse_softmax_opts' size-in-bits='640' is-struct='yes' visibility='default' id='type-id-35'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='scale' type-id='type-id-16' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bias' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='key_bias' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='mask' type-id='type-id-14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='causal' type-id='type-id-17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='q_position' type-id='type-id-18' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='nan_if_hidden' type-id='type-id-17' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='kops_system_info' size-in-bits='256' is-struct='yes' visibility='default' id='type-id-36'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='type-id-13' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='text' type-id='type-id-25' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='json' type-id='type-id-25' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='failures' type-id='type-id-17' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='DLDevice' type-id='type-id-37' id='type-id-38'/>
    <typedef-decl name='DLTensor' type-id='type-id-39' id='type-id-40'/>
    <typedef-decl name='int32_t' type-id='type-id-10' id='type-id-24'/>
    <typedef-decl name='int64_t' type-id='type-id-11' id='type-id-17'/>
    <typedef-decl name='kops_append_kv_opts' type-id='type-id-12' id='type-id-41'/>
    <typedef-decl name='kops_attention_opts' type-id='type-id-15' id='type-id-42'/>
    <typedef-decl name='kops_exec' type-id='type-id-21' id='type-id-43'/>
    <typedef-decl name='kops_layout' type-id='type-id-44' id='type-id-45'/>
    <typedef-decl name='kops_layout_info' type-id='type-id-27' id='type-id-46'/>
    <typedef-decl name='kops_matmul_opts' type-id='type-id-28' id='type-id-47'/>
    <typedef-decl name='kops_optional_f64' type-id='type-id-29' id='type-id-16'/>
    <typedef-decl name='kops_optional_i64' type-id='type-id-30' id='type-id-18'/>
    <typedef-decl name='kops_report' type-id='type-id-31' id='type-id-48'/>
    <typedef-decl name='kops_softmax_opts' type-id='type-id-33' id='type-id-49'/>
    <typedef-decl name='kops_sparse_matmul_opts' type-id='type-id-34' id='type-id-50'/>
    <typedef-decl name='kops_sparse_softmax_opts' type-id='type-id-35' id='type-id-51'/>
    <typedef-decl name='kops_status' type-id='type-id-24' id='type-id-52'/>
    <typedef-decl name='kops_system_info' type-id='type-id-36' id='type-id-53'/>
    <typedef-decl name='size_t' type-id='type-id-54' id='type-id-13'/>
    <typedef-decl name='uint32_t' type-id='type-id-55' id='type-id-23'/>
    <typedef-decl name='uint64_t' type-id='type-id-54' id='type-id-19'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='type-id-4'/>
    <type-decl name='unsigned int' size-in-bits='32' id='type-id-55'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='type-id-54'/>
    <pointer-type-def type-id='type-id-40' size-in-bits='64' id='type-id-56'/>
    <qualified-type-def type-id='type-id-38' const='yes' id='type-id-57'/>
    <pointer-type-def type-id='type-id-57' size-in-bits='64' id='type-id-58'/>
    <qualified-type-def type-id='type-id-40' const='yes' id='type-id-59'/>
    <pointer-type-def type-id='type-id-59' size-in-bits='64' id='type-id-14'/>
    <qualified-type-def type-id='type-id-14' const='yes' id='type-id-60'/>
    <pointer-type-def type-id='type-id-60' size-in-bits='64' id='type-id-61'/>
    <qualified-type-def type-id='type-id-1' const='yes' id='type-id-62'/>
    <pointer-type-def type-id='type-id-62' size-in-bits='64' id='type-id-25'/>
    <pointer-type-def type-id='type-id-63' size-in-bits='64' id='type-id-64'/>
    <qualified-type-def type-id='type-id-25' const='yes' id='type-id-65'/>
    <pointer-type-def type-id='type-id-65' size-in-bits='64' id='type-id-32'/>
    <pointer-type-def type-id='type-id-25' size-in-bits='64' id='type-id-66'/>
    <qualified-type-def type-id='type-id-41' const='yes' id='type-id-67'/>
    <pointer-type-def type-id='type-id-67' size-in-bits='64' id='type-id-68'/>
    <qualified-type-def type-id='type-id-42' const='yes' id='type-id-69'/>
    <pointer-type-def type-id='type-id-69' size-in-bits='64' id='type-id-70'/>
    <qualified-type-def type-id='type-id-43' const='yes' id='type-id-71'/>
    <pointer-type-def type-id='type-id-71' size-in-bits='64' id='type-id-72'/>
    <qualified-type-def type-id='type-id-45' const='yes' id='type-id-73'/>
    <pointer-type-def type-id='type-id-73' size-in-bits='64' id='type-id-20'/>
    <qualified-type-def type-id='type-id-47' const='yes' id='type-id-74'/>
    <pointer-type-def type-id='type-id-74' size-in-bits='64' id='type-id-75'/>
    <qualified-type-def type-id='type-id-49' const='yes' id='type-id-76'/>
    <pointer-type-def type-id='type-id-76' size-in-bits='64' id='type-id-77'/>
    <qualified-type-def type-id='type-id-50' const='yes' id='type-id-78'/>
    <pointer-type-def type-id='type-id-78' size-in-bits='64' id='type-id-79'/>
    <qualified-type-def type-id='type-id-51' const='yes' id='type-id-80'/>
    <pointer-type-def type-id='type-id-80' size-in-bits='64' id='type-id-81'/>
    <pointer-type-def type-id='type-id-17' size-in-bits='64' id='type-id-82'/>
    <pointer-type-def type-id='type-id-45' size-in-bits='64' id='type-id-83'/>
    <pointer-type-def type-id='type-id-83' size-in-bits='64' id='type-id-84'/>
    <pointer-type-def type-id='type-id-46' size-in-bits='64' id='type-id-85'/>
    <pointer-type-def type-id='type-id-48' size-in-bits='64' id='type-id-26'/>
    <pointer-type-def type-id='type-id-53' size-in-bits='64' id='type-id-86'/>
    <pointer-type-def type-id='type-id-87' size-in-bits='64' id='type-id-88'/>
    <pointer-type-def type-id='type-id-89' size-in-bits='64' id='type-id-90'/>
    <pointer-type-def type-id='type-id-91' size-in-bits='64' id='type-id-92'/>
    <pointer-type-def type-id='type-id-93' size-in-bits='64' id='type-id-94'/>
    <pointer-type-def type-id='type-id-95' size-in-bits='64' id='type-id-96'/>
    <pointer-type-def type-id='type-id-97' size-in-bits='64' id='type-id-98'/>
    <pointer-type-def type-id='type-id-99' size-in-bits='64' id='type-id-100'/>
    <pointer-type-def type-id='type-id-101' size-in-bits='64' id='type-id-102'/>
    <pointer-type-def type-id='type-id-103' size-in-bits='64' id='type-id-104'/>
    <pointer-type-def type-id='type-id-105' size-in-bits='64' id='type-id-106'/>
    <pointer-type-def type-id='type-id-107' size-in-bits='64' id='type-id-108'/>
    <pointer-type-def type-id='type-id-109' size-in-bits='64' id='type-id-110'/>
    <pointer-type-def type-id='type-id-111' size-in-bits='64' id='type-id-112'/>
    <pointer-type-def type-id='type-id-113' size-in-bits='64' id='type-id-114'/>
    <pointer-type-def type-id='type-id-115' size-in-bits='64' id='type-id-116'/>
    <pointer-type-def type-id='type-id-117' size-in-bits='64' id='type-id-118'/>
    <pointer-type-def type-id='type-id-119' size-in-bits='64' id='type-id-120'/>
    <pointer-type-def type-id='type-id-121' size-in-bits='64' id='type-id-122'/>
    <pointer-type-def type-id='type-id-123' size-in-bits='64' id='type-id-124'/>
    <pointer-type-def type-id='type-id-125' size-in-bits='64' id='type-id-126'/>
    <pointer-type-def type-id='type-id-127' size-in-bits='64' id='type-id-22'/>
    <class-decl name='DLDevice' is-struct='yes' visibility='default' is-declaration-only='yes' id='type-id-37'/>
    <class-decl name='DLTensor' is-struct='yes' visibility='default' is-declaration-only='yes' id='type-id-39'/>
    <class-decl name='kops_layout' is-struct='yes' visibility='default' is-declaration-only='yes' id='type-id-44'/>
    <type-decl name='void' id='type-id-127'/>
    <var-decl name='function_kops_version' type-id='type-id-64' mangled-name='function_kops_version' visibility='default' elf-symbol-id='function_kops_version'/>
    <var-decl name='function_kops_last_error' type-id='type-id-64' mangled-name='function_kops_last_error' visibility='default' elf-symbol-id='function_kops_last_error'/>
    <var-decl name='function_kops_set_cache_dir' type-id='type-id-112' mangled-name='function_kops_set_cache_dir' visibility='default' elf-symbol-id='function_kops_set_cache_dir'/>
    <var-decl name='function_kops_cache_dir' type-id='type-id-114' mangled-name='function_kops_cache_dir' visibility='default' elf-symbol-id='function_kops_cache_dir'/>
    <var-decl name='function_kops_set_num_threads' type-id='type-id-122' mangled-name='function_kops_set_num_threads' visibility='default' elf-symbol-id='function_kops_set_num_threads'/>
    <var-decl name='function_kops_num_threads' type-id='type-id-120' mangled-name='function_kops_num_threads' visibility='default' elf-symbol-id='function_kops_num_threads'/>
    <var-decl name='function_kops_system_describe' type-id='type-id-124' mangled-name='function_kops_system_describe' visibility='default' elf-symbol-id='function_kops_system_describe'/>
    <var-decl name='function_kops_matmul' type-id='type-id-94' mangled-name='function_kops_matmul' visibility='default' elf-symbol-id='function_kops_matmul'/>
    <var-decl name='function_kops_add' type-id='type-id-92' mangled-name='function_kops_add' visibility='default' elf-symbol-id='function_kops_add'/>
    <var-decl name='function_kops_softmax' type-id='type-id-90' mangled-name='function_kops_softmax' visibility='default' elf-symbol-id='function_kops_softmax'/>
    <var-decl name='function_kops_softmax_backward' type-id='type-id-96' mangled-name='function_kops_softmax_backward' visibility='default' elf-symbol-id='function_kops_softmax_backward'/>
    <var-decl name='function_kops_layout_create' type-id='type-id-110' mangled-name='function_kops_layout_create' visibility='default' elf-symbol-id='function_kops_layout_create'/>
    <var-decl name='function_kops_layout_destroy' type-id='type-id-126' mangled-name='function_kops_layout_destroy' visibility='default' elf-symbol-id='function_kops_layout_destroy'/>
    <var-decl name='function_kops_layout_prepare' type-id='type-id-116' mangled-name='function_kops_layout_prepare' visibility='default' elf-symbol-id='function_kops_layout_prepare'/>
    <var-decl name='function_kops_layout_describe' type-id='type-id-118' mangled-name='function_kops_layout_describe' visibility='default' elf-symbol-id='function_kops_layout_describe'/>
    <var-decl name='function_kops_sparse_sdd' type-id='type-id-104' mangled-name='function_kops_sparse_sdd' visibility='default' elf-symbol-id='function_kops_sparse_sdd'/>
    <var-decl name='function_kops_sparse_dsd' type-id='type-id-104' mangled-name='function_kops_sparse_dsd' visibility='default' elf-symbol-id='function_kops_sparse_dsd'/>
    <var-decl name='function_kops_sparse_dds' type-id='type-id-104' mangled-name='function_kops_sparse_dds' visibility='default' elf-symbol-id='function_kops_sparse_dds'/>
    <var-decl name='function_kops_sparse_softmax' type-id='type-id-108' mangled-name='function_kops_sparse_softmax' visibility='default' elf-symbol-id='function_kops_sparse_softmax'/>
    <var-decl name='function_kops_sparse_softmax_backward' type-id='type-id-106' mangled-name='function_kops_sparse_softmax_backward' visibility='default' elf-symbol-id='function_kops_sparse_softmax_backward'/>
    <var-decl name='function_kops_attention' type-id='type-id-100' mangled-name='function_kops_attention' visibility='default' elf-symbol-id='function_kops_attention'/>
    <var-decl name='function_kops_attention_backward' type-id='type-id-102' mangled-name='function_kops_attention_backward' visibility='default' elf-symbol-id='function_kops_attention_backward'/>
    <var-decl name='function_kops_merge_attention' type-id='type-id-88' mangled-name='function_kops_merge_attention' visibility='default' elf-symbol-id='function_kops_merge_attention'/>
    <var-decl name='function_kops_append_kv' type-id='type-id-98' mangled-name='function_kops_append_kv' visibility='default' elf-symbol-id='function_kops_append_kv'/>
    <var-decl name='enum_kops_status_code' type-id='type-id-7' mangled-name='enum_kops_status_code' visibility='default' elf-symbol-id='enum_kops_status_code'/>
    <var-decl name='enum_kops_exec_flag' type-id='type-id-5' mangled-name='enum_kops_exec_flag' visibility='default' elf-symbol-id='enum_kops_exec_flag'/>
    <var-decl name='enum_kops_tune_policy' type-id='type-id-9' mangled-name='enum_kops_tune_policy' visibility='default' elf-symbol-id='enum_kops_tune_policy'/>
    <var-decl name='enum_kops_origin' type-id='type-id-6' mangled-name='enum_kops_origin' visibility='default' elf-symbol-id='enum_kops_origin'/>
    <var-decl name='enum_kops_system_flag' type-id='type-id-8' mangled-name='enum_kops_system_flag' visibility='default' elf-symbol-id='enum_kops_system_flag'/>
    <var-decl name='enum_kops_activation' type-id='type-id-3' mangled-name='enum_kops_activation' visibility='default' elf-symbol-id='enum_kops_activation'/>
    <function-type size-in-bits='64' id='type-id-63'>
      <return type-id='type-id-25'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-87'>
      <parameter type-id='type-id-61'/>
      <parameter type-id='type-id-61'/>
      <parameter type-id='type-id-13'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-89'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-77'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-91'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-93'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-75'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-95'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-77'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-97'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-68'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-99'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-70'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-101'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-70'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-103'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-20'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-79'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-105'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-20'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-81'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-107'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-20'/>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-81'/>
      <parameter type-id='type-id-72'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-109'>
      <parameter type-id='type-id-14'/>
      <parameter type-id='type-id-17'/>
      <parameter type-id='type-id-84'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-111'>
      <parameter type-id='type-id-25'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-113'>
      <parameter type-id='type-id-66'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-115'>
      <parameter type-id='type-id-20'/>
      <parameter type-id='type-id-58'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-117'>
      <parameter type-id='type-id-20'/>
      <parameter type-id='type-id-85'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-121'>
      <parameter type-id='type-id-17'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-119'>
      <parameter type-id='type-id-82'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-123'>
      <parameter type-id='type-id-23'/>
      <parameter type-id='type-id-86'/>
      <return type-id='type-id-52'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-125'>
      <parameter type-id='type-id-83'/>
      <return type-id='type-id-127'/>
    </function-type>
  </abi-instr>
</abi-corpus>
