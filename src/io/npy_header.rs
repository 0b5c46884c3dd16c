//! The Python dictionary at the head of a `.npy` file.

use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::layout::{Shape, TensorType};

pub(super) struct Header {
    pub ty: TensorType,
    pub is_big_endian: bool,
    pub is_fortran: bool,
}

/// NumPy's code for a dtype, without its byte order.
fn code(dtype: DType) -> String {
    let kind = if dtype == DType::BF16 { "V" } else { &dtype.name()[..1] };
    format!("{kind}{}", dtype.size())
}

/// The dtype that NumPy describes as `descr`, such as `<f4`.
pub(super) fn dtype_of(descr: &str) -> Result<DType> {
    let bare = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let dtype = DType::ALL.iter().copied().find(|&dtype| code(dtype) == bare);
    dtype.ok_or_else(|| error!(Format, "the dtype {descr:?} is not a bool, an integer or a float of up to 64 bits"))
}

impl Header {
    pub fn describe(ty: &TensorType) -> String {
        let order = if ty.dtype.size() == 1 { '|' } else { '<' };
        let sizes: String = ty.shape.iter().map(|size| format!("{size}, ")).collect();
        format!("{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({}), }}", code(ty.dtype), sizes.trim_end())
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut rest = Unparsed(text);
        let (mut descr, mut is_fortran, mut shape) = (None, None, None);
        rest.expect("{")?;
        while !rest.skip("}") {
            let key = rest.string()?;
            rest.expect(":")?;
            let is_repeated = match key {
                "descr" if rest.skip("[") => {
                    return Err(error!(Format, "the array holds records; save each field on its own"));
                }
                "descr" => descr.replace(rest.string()?).is_some(),
                "fortran_order" => is_fortran.replace(rest.boolean()?).is_some(),
                "shape" => shape.replace(rest.shape()?).is_some(),
                _ => return Err(error!(Format, "the header has the unknown key {key:?}")),
            };
            ensure!(!is_repeated, Format, "the header has the key {key:?} twice");
            rest.separator("}")?;
        }
        let (Some(descr), Some(is_fortran), Some(shape)) = (descr, is_fortran, shape) else {
            return Err(error!(Format, "the header lacks one of descr, fortran_order and shape"));
        };
        let ty = TensorType { dtype: dtype_of(descr)?, shape };
        ty.check_limits().map_err(|error| error!(Format, "{}", error.message()))?;
        Ok(Self { ty, is_big_endian: descr.starts_with('>'), is_fortran })
    }
}

/// What is left to parse.
struct Unparsed<'a>(&'a str);

impl<'a> Unparsed<'a> {
    fn skip(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.skip(token) { Ok(()) } else { Err(self.lacks(token)) }
    }

    fn lacks(&self, wanted: &str) -> Error {
        error!(
            Format,
            "the header has {:?} where {wanted} should be",
            self.0.trim_end().chars().take(20).collect::<String>()
        )
    }

    /// A comma, which may be left out before `closer`.
    fn separator(&mut self, closer: &str) -> Result<()> {
        if self.0.trim_start().starts_with(closer) { Ok(()) } else { self.expect(",") }
    }

    fn string(&mut self) -> Result<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.skip(quote));
        let (string, rest) = quote.and_then(|quote| self.0.split_once(quote)).ok_or_else(|| self.lacks("a string"))?;
        self.0 = rest;
        Ok(string)
    }

    fn boolean(&mut self) -> Result<bool> {
        if self.skip("True") { Ok(true) } else { self.expect("False").map(|()| false) }
    }

    fn shape(&mut self) -> Result<Shape> {
        let mut shape = Shape::new();
        self.expect("(")?;
        while !self.skip(")") {
            let (digits, rest) = self.0.split_at(self.0.find(|c: char| !c.is_ascii_digit()).unwrap_or(self.0.len()));
            shape.push(digits.parse().map_err(|_| self.lacks("a size"))?);
            // Python 2 wrote its long integers so.
            self.0 = rest.strip_prefix('L').unwrap_or(rest);
            self.separator(")")?;
        }
        Ok(shape)
    }
}
