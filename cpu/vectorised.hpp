#pragma once

/// Compiles a function for AVX2 as well, and picks the version at load time. Clang cannot do that for
/// templates, and the choice would run before ThreadSanitizer is up.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define FFTD_VECTORISED [[gnu::target_clones("avx2", "default")]]
#else
#define FFTD_VECTORISED
#endif
