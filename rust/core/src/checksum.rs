//! TFRecord's masked CRC-32C. The CPU's instructions for it are detected at run time.

const MASK_DELTA: u32 = 0xa282_ead8;

/// The checksum that a TFRecord stores for `bytes`.
#[inline]
pub fn masked_crc(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(MASK_DELTA)
}

#[cfg(test)]
mod tests {
    #[test]
    fn masks_the_standard_check_value() {
        let expected = 0xe306_9283_u32.rotate_right(15).wrapping_add(0xa282_ead8);
        assert_eq!(super::masked_crc(b"123456789"), expected);
    }
}
