//! The GGUF container, versions 2 and 3: typed metadata, then a table of tensors.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use serde_json::{Map, Value};

use super::{Encoding, Tensor};

pub struct GgufFile {
    pub metadata: Map<String, Value>,
    pub tensors: HashMap<String, Tensor>,
}

impl GgufFile {
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut reader = Reader(BufReader::new(File::open(path)?));
        if reader.bytes()? != *b"GGUF" || !matches!(reader.u32()?, 2 | 3) {
            return Err(io::Error::other("not a GGUF file of version 2 or 3"));
        }
        let (tensor_count, key_count) = (reader.count()?, reader.count()?);
        let mut metadata = Map::new();
        for _ in 0..key_count {
            let (key, kind) = (reader.string()?, reader.u32()?);
            metadata.insert(key, reader.value(kind)?);
        }
        let mut tensors = HashMap::new();
        for _ in 0..tensor_count {
            let name = reader.string()?;
            let mut shape = (0..reader.u32()?).map(|_| reader.count()).collect::<io::Result<Vec<_>>>()?;
            shape.reverse();
            let (encoding, offset) = (encoding(&name, reader.u32()?)?, u64::from_le_bytes(reader.bytes()?));
            tensors.insert(name, Tensor { file: path.to_owned(), offset, shape, encoding });
        }
        let alignment = metadata.get("general.alignment").and_then(Value::as_u64).unwrap_or(32);
        let start = reader.0.stream_position()?.next_multiple_of(alignment.max(1));
        tensors.values_mut().for_each(|tensor| tensor.offset = tensor.offset.saturating_add(start));
        Ok(Self { metadata, tensors })
    }
}

fn encoding(tensor: &str, kind: u32) -> io::Result<Encoding> {
    Ok(match kind {
        0 => Encoding::F32,
        1 => Encoding::F16,
        2 => Encoding::Q4_0,
        3 => Encoding::Q4_1,
        6 => Encoding::Q5_0,
        7 => Encoding::Q5_1,
        8 => Encoding::Q8_0,
        12 => Encoding::Q4K,
        13 => Encoding::Q5K,
        14 => Encoding::Q6K,
        30 => Encoding::Bf16,
        _ => {
            let message =
                format!("{tensor} has GGML type {kind}, which is not supported; take the Q8_0 file");
            return Err(io::Error::other(message));
        }
    })
}

struct Reader(BufReader<File>);

impl Reader {
    fn fill(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.0.read_exact(bytes).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("the file is cut short"),
            _ => cause,
        })
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    /// A length, refused before it is allocated if no real model has one so large.
    fn count(&mut self) -> io::Result<usize> {
        match u64::from_le_bytes(self.bytes()?) {
            count @ ..0x100_0000 => Ok(count as usize),
            count => Err(io::Error::other(format!("the header is damaged: it has a length of {count}"))),
        }
    }

    fn string(&mut self) -> io::Result<String> {
        let mut bytes = vec![0; self.count()?];
        self.fill(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn value(&mut self, kind: u32) -> io::Result<Value> {
        const ARRAY: u32 = 9;
        if kind != ARRAY {
            return self.scalar(kind);
        }
        let kind = self.u32()?;
        (0..self.count()?).map(|_| self.scalar(kind)).collect()
    }

    fn scalar(&mut self, kind: u32) -> io::Result<Value> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            7 => (self.bytes()? != [0]).into(),
            8 => self.string()?.into(),
            10 => u64::from_le_bytes(self.bytes()?).into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => f64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(io::Error::other(format!("metadata of type {kind} is not supported"))),
        })
    }
}
