//! CRC-32C for processors with 256-bit carry-less multiplication and no AVX-512, such as AMD's
//! Zen 3, where it takes about 60% of the time of the library's 128-bit code.
//!
//! The two halves of each block keep two parts of the processor busy. The CRC instruction reduces
//! the first half to four bytes, which stand for it when they are added to the next four. The
//! second half is added to a running sum, which multiplication moves on by a block at each turn.

use bytemuck::cast;
use crc_fast::{CrcAlgorithm, Digest};
use std::arch::x86_64::*;

const HALF: usize = 128;
const BLOCK: usize = 2 * HALF;

/// x to a power, modulo the polynomial, with its bits reflected.
const fn power(exponent: usize) -> i64 {
    let (mut value, mut left) = (1_u32 << 31, exponent);
    while left > 0 {
        (value, left) = (value >> 1 ^ ((value & 1) * 0x82f6_3b78), left - 1);
    }
    value as i64
}

#[target_feature(enable = "avx2,vpclmulqdq")]
fn folded(blocks: &[[u8; BLOCK]]) -> [u8; HALF] {
    let (low, high) = const { (power(8 * BLOCK + 31), power(8 * BLOCK - 33)) };
    let factors = _mm256_set_epi64x(high, low, high, low);
    let (mut sums, mut first) = ([_mm256_setzero_si256(); 4], u64::from(u32::MAX));
    for block in blocks {
        let [words, lanes]: [[u8; HALF]; 2] = cast(*block);
        let (words, mut lanes): ([u64; HALF / 8], [__m256i; 4]) = (cast(words), cast(lanes));
        let crc =
            words.iter().fold(std::mem::take(&mut first), |crc, word| _mm_crc32_u64(crc, *word));
        lanes[0] = _mm256_xor_si256(lanes[0], _mm256_set_epi64x(0, 0, 0, crc as i64));
        for (sum, lane) in sums.iter_mut().zip(lanes) {
            let low = _mm256_clmulepi64_epi128::<0x00>(*sum, factors);
            let high = _mm256_clmulepi64_epi128::<0x11>(*sum, factors);
            *sum = _mm256_xor_si256(_mm256_xor_si256(low, lane), high);
        }
    }
    cast(sums)
}

/// `None` where the library is as fast.
#[inline]
pub(super) fn crc32c(bytes: &[u8]) -> Option<u32> {
    let (blocks, rest) = bytes.as_chunks();
    let is_faster = blocks.len() >= 8
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("vpclmulqdq")
        && !is_x86_feature_detected!("avx512vl");
    is_faster.then(|| {
        let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, 0);
        // SAFETY: the processor has both features.
        digest.update(&unsafe { folded(blocks) });
        digest.update(rest);
        digest.finalize() as u32
    })
}
