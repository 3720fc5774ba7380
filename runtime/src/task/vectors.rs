//! Lets a loop over a batch use the vector instructions of the CPU that runs it.
//!
//! A job's image must run on any node, so it is built for the oldest x86-64. That one has no vector multiplication
//! of 64 bits, for example, and the compiler's stand-in is several times as slow as what newer CPUs have.

/// Runs `work`, of which the compiler makes a copy for each kind of CPU if it is small enough to inline.
// VBMI2 leaves out the first CPUs with AVX-512, which lower their clock for it.
#[multiversion::multiversion(targets("x86_64+avx512dq+avx512vl+avx512vbmi2", "x86_64+avx2"))]
pub(super) fn with_widest_vectors(work: impl FnOnce()) {
    work();
}
