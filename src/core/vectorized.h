// Marks a function whose loops run over every weight, so that it also gets a version for AVX2.
#pragma once

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define BOLIDE_VECTORIZED [[gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define BOLIDE_VECTORIZED
#endif
