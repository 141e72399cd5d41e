set(for_hopper kernels/linear_wide_bf16.cu kernels/linear_wide_f16.cu kernels/attention_wide.cu
               kernels/attention_merge.cu)
set(for_others kernels/linear_ampere.cu kernels/linear_ampere_fp8.cu kernels/attention_ampere.cu)
set(for_all kernels/linear_narrow_bf16.cu kernels/linear_narrow_f16.cu kernels/linear_plain.cu
            kernels/attention_narrow.cu kernels/attention_plain.cu kernels/attention_plan.cu kernels/append_kv.cu
            kernels/architecture.cu kernels/embed.cu kernels/move_sinks.cu kernels/norm.cu kernels/pack.cu kernels/permute.cu
            kernels/adapter.cu kernels/prescale.cu kernels/rows.cu kernels/sample.cu)
bolide_module(cuda
  SOURCES ${for_hopper} ${for_others} ${for_all} tactics/adapter.cpp
          tactics/attention.cpp tactics/linear.cpp tactics/linear_tiling.cpp tactics/quantize.cpp tactics/rows.cpp
          tactics/sinks.cpp tactics/tactics.cpp device.cpp loader.cpp packing.cpp queue.cpp side_queue.cpp
  USES bolide_runtime)

# Code for sm_80 also runs on 8.6 and 8.9, and the driver compiles its PTX for cards after Hopper.
set_property(SOURCE ${for_hopper} ${for_all} APPEND PROPERTY COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
set_property(SOURCE ${for_others} ${for_all} APPEND PROPERTY COMPILE_OPTIONS
             "-gencode=arch=compute_80,code=[sm_80,compute_80]")
set_property(SOURCE kernels/linear_ampere_fp8.cu APPEND PROPERTY COMPILE_OPTIONS
             "-gencode=arch=compute_89,code=[sm_89,compute_89]")

target_compile_definitions(bolide_cuda INTERFACE BOLIDE_WITH_CUDA)
target_include_directories(bolide_cuda SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(bolide_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--prec-div=false;--compress-mode=size>")
