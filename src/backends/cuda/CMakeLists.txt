bolide_module(cuda
  SOURCES device.cpp loader.cpp queue.cpp
          tactics/quantize.cpp kernels/permute.cu kernels/prescale.cu
          tactics/attention.cpp tactics/linear.cpp tactics/linear_tiling.cpp tactics/rows.cpp tactics/tactics.cpp
          kernels/append_kv.cu kernels/attention_narrow.cu kernels/attention_plain.cu kernels/attention_plan.cu
          kernels/attention_wide.cu kernels/linear_narrow.cu kernels/linear_plain.cu kernels/linear_wide_bf16.cu
          kernels/linear_wide_f16.cu kernels/norm.cu kernels/pack.cu kernels/rows.cu kernels/sample.cu
  USES bolide_runtime)
target_compile_definitions(bolide_cuda INTERFACE BOLIDE_WITH_CUDA)
target_include_directories(bolide_cuda SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(bolide_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--prec-div=false>")
