bolide_module(cuda
  SOURCES kernels/linear_wide_bf16.cu kernels/linear_wide_f16.cu
          kernels/linear_narrow_bf16.cu kernels/linear_narrow_f16.cu kernels/linear_plain.cu
          kernels/attention_merge.cu kernels/attention_narrow.cu kernels/attention_plain.cu kernels/attention_plan.cu
          kernels/attention_wide.cu kernels/append_kv.cu kernels/embed.cu kernels/norm.cu kernels/pack.cu kernels/permute.cu
          kernels/prescale.cu kernels/rows.cu kernels/sample.cu
          tactics/attention.cpp tactics/linear.cpp tactics/linear_tiling.cpp tactics/quantize.cpp tactics/rows.cpp
          tactics/tactics.cpp device.cpp loader.cpp packing.cpp queue.cpp side_queue.cpp
  USES bolide_runtime)
target_compile_definitions(bolide_cuda INTERFACE BOLIDE_WITH_CUDA)
target_include_directories(bolide_cuda SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(bolide_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--prec-div=false;--compress-mode=size>")
