//! Showing the bytes of registers and variables.

use whyslow_metrics::Format;

/// A value that is logged or read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Column {
    pub label: String,
    pub format: Format,
    /// From 1 to 8.
    pub bytes: u8,
}

impl Column {
    pub(super) fn of_register(label: String, format: Format) -> Self {
        Self { label, format, bytes: if matches!(format, Format::Int | Format::Float) { 4 } else { 8 } }
    }

    /// The error is a clause about the variable.
    pub(crate) fn of_variable(name: &str, format: Format, size: u64) -> Result<Self, String> {
        let format = match (format, size) {
            (Format::Float | Format::Double, 4) => Format::Float,
            (Format::Float | Format::Double, 8) => Format::Double,
            (Format::Int | Format::Long | Format::Unsigned | Format::Hex, 1 | 2 | 4 | 8) => format,
            _ => return Err(format!("{name} is {size} bytes long, which no such number is")),
        };
        Ok(Self { label: name.to_owned(), format, bytes: size as u8 })
    }

    pub(crate) fn number(&self, bits: u64) -> f64 {
        match self.format {
            Format::Int | Format::Long => self.signed(bits) as f64,
            Format::Unsigned | Format::Hex => self.unsigned(bits) as f64,
            Format::Float => f32::from_bits(bits as u32).into(),
            Format::Double => f64::from_bits(bits),
        }
    }

    /// Those of the nearest value that it can hold, unless the number is out of its range.
    pub(crate) fn bits(&self, number: f64) -> Option<u64> {
        let (bits, held) = match self.format {
            Format::Int | Format::Long => ((number.round() as i64).cast_unsigned(), number.round()),
            Format::Unsigned | Format::Hex => (number.round() as u64, number.round()),
            Format::Float => ((number as f32).to_bits().into(), (number as f32).into()),
            Format::Double => (number.to_bits(), number),
        };
        (held.is_finite() && self.number(bits) == held).then_some(bits)
    }

    pub(super) fn text(&self, bits: u64) -> String {
        let label = &self.label;
        match self.format {
            Format::Int | Format::Long => format!("{label}={}", self.signed(bits)),
            Format::Unsigned => format!("{label}={}", self.unsigned(bits)),
            Format::Hex => format!("{label}={:#x}", self.unsigned(bits)),
            // Unlike `Display`, this turns to an exponent before the digits fill a line.
            Format::Float => format!("{label}={:?}", f32::from_bits(bits as u32)),
            Format::Double => format!("{label}={:?}", f64::from_bits(bits)),
        }
    }

    fn spare_bits(&self) -> u8 {
        64 - 8 * self.bytes
    }

    fn signed(&self, bits: u64) -> i64 {
        (bits << self.spare_bits()).cast_signed() >> self.spare_bits()
    }

    fn unsigned(&self, bits: u64) -> u64 {
        bits << self.spare_bits() >> self.spare_bits()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_does_not_fit_has_no_bits() {
        let bits = |format, size, number| Column::of_variable("v", format, size).unwrap().bits(number);
        assert_eq!([bits(Format::Long, 1, 126.6), bits(Format::Long, 1, 128.0)], [Some(127), None]);
        assert_eq!([bits(Format::Unsigned, 4, -1.0), bits(Format::Double, 4, 1e300)], [None, None]);
    }

    #[test]
    fn a_value_is_as_wide_as_its_format_or_its_symbol() {
        let register = |format, bits| Column::of_register("x".into(), format).text(bits);
        assert_eq!(register(Format::Int, 0x1234_ffff_fffe), "x=-2");
        assert_eq!(register(Format::Long, 0xffff_fffe), "x=4294967294");
        assert_eq!(register(Format::Double, 1e300f64.to_bits()), "x=1e300");
        let variable = |format, size, bits| Column::of_variable("v", format, size).map(|column| column.text(bits));
        assert_eq!(variable(Format::Long, 2, 0xffff).unwrap(), "v=-1");
        assert_eq!(variable(Format::Hex, 1, 0x1ff).unwrap(), "v=0xff");
        assert_eq!(variable(Format::Double, 4, 0.5f32.to_bits().into()).unwrap(), "v=0.5");
        assert!(variable(Format::Long, 24, 0).is_err() && variable(Format::Float, 2, 0).is_err());
    }
}
