//! A model's matrices at 8 bits: quantised once into a file, which is then mapped into memory.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;

use bytemuck::Zeroable;
use memmap2::Mmap;
use rayon::prelude::*;
use ring::digest::{SHA256, digest};

use super::kernels::{BLOCK, Block, Kernel, PANEL, Tile};
use super::math;
use crate::checkpoint::Tensor;
use crate::error::{Context, Result};
use crate::job::Job;

/// Change this with the layout of [`Tile`] or the order of the matrices.
const FORMAT: u32 = 1;
/// Room for the stamp, keeping the tiles aligned.
const HEADER: usize = align_of::<Tile>();

/// Where a matrix lies in [`Weights`].
#[derive(Clone)]
pub struct Matrix {
    rows: usize,
    columns: usize,
    tiles: Range<usize>,
}

/// The matrices that a network needs, in the order that they are stored.
#[derive(Default)]
pub struct Layout {
    tensors: Vec<Tensor>,
    tiles: usize,
}

impl Layout {
    pub fn add(&mut self, tensor: &Tensor, rows: usize, columns: usize) -> Matrix {
        let start = self.tiles;
        self.tiles += rows.div_ceil(PANEL) * (columns / BLOCK);
        self.tensors.push(tensor.clone());
        Matrix { rows, columns, tiles: start..self.tiles }
    }

    /// Changes whenever a source file does.
    fn stamp(&self) -> Result<[u8; HEADER]> {
        let mut facts = FORMAT.to_string();
        for Tensor { file, offset, .. } in &self.tensors {
            let metadata = fs::metadata(file).at(file)?;
            facts += &format!(" {offset} {} {:?}", metadata.len(), metadata.modified().ok());
        }
        let mut stamp = [0; HEADER];
        stamp[..32].copy_from_slice(digest(&SHA256, facts.as_bytes()).as_ref());
        Ok(stamp)
    }

    fn write(&self, stamp: &[u8], path: &Path, job: &Job) -> Result<()> {
        const ROWS_AT_ONCE: usize = 16 * PANEL;
        let mut file = File::create(path).at(path)?;
        file.write_all(stamp).at(path)?;
        let mut meter = job.meter("Quantising", self.tensors.iter().map(Tensor::bytes).sum());
        for tensor in &self.tensors {
            let mut source = tensor.open()?;
            let (columns, row_bytes) = (tensor.shape[1], tensor.bytes() as usize / tensor.shape[0]);
            for first in (0..tensor.shape[0]).step_by(ROWS_AT_ONCE) {
                job.check()?;
                let mut bytes = vec![0; ROWS_AT_ONCE.min(tensor.shape[0] - first) * row_bytes];
                source.read_exact(&mut bytes).at(&tensor.file)?;
                let panels = bytes.par_chunks(PANEL * row_bytes);
                let panels: Vec<_> =
                    panels.map(|rows| pack(&tensor.encoding.decode(rows), columns)).collect();
                for panel in panels {
                    file.write_all(bytemuck::cast_slice(&panel)).at(path)?;
                }
                meter.advance(bytes.len() as u64);
            }
        }
        file.sync_all().at(path)
    }
}

fn pack(rows: &[f32], columns: usize) -> Vec<Tile> {
    let mut panel = vec![Tile::zeroed(); columns / BLOCK];
    for (row, values) in rows.chunks_exact(columns).enumerate() {
        for (tile, values) in panel.iter_mut().zip(values.as_chunks().0) {
            let block = Block::quantise(values);
            tile.scales[row] = block.scale;
            tile.groups.iter_mut().zip(block.groups).for_each(|(rows, group)| rows[row] = group);
        }
    }
    panel
}

/// The activations of some tokens, ready to be multiplied.
pub struct Input {
    blocks: Vec<Block>,
    tokens: usize,
}

impl Input {
    pub fn new(rows: &[f32], tokens: usize) -> Self {
        let values = rows.as_chunks().0;
        let width = values.len() / tokens;
        let mut blocks = Vec::with_capacity(values.len());
        for column in 0..width {
            blocks.extend(values[column..].iter().step_by(width).map(Block::quantise));
        }
        Self { blocks, tokens }
    }
}

pub struct Weights {
    map: Mmap,
    kernel: Kernel,
}

impl Weights {
    /// Maps the file at `path`, first writing it if it is missing, cut or stale.
    pub fn open(layout: &Layout, path: &Path, job: &Job) -> Result<Self> {
        let stamp = layout.stamp()?;
        let map = || -> Result<Mmap> {
            // SAFETY: the file is only ever replaced by a rename, never changed in place.
            unsafe { Mmap::map(&File::open(path).at(path)?) }.at(path)
        };
        let is_current =
            |map: &Mmap| map.len() == HEADER + layout.tiles * size_of::<Tile>() && map.starts_with(&stamp);
        let current = || map().ok().filter(is_current);
        let prepare = || {
            let _lock = job.lock(&path.with_extension("lock"))?;
            if let Some(map) = current() {
                return Ok(map);
            }
            let partial = path.with_extension("partial");
            layout.write(&stamp, &partial, job).inspect_err(|_| drop(fs::remove_file(&partial)))?;
            fs::rename(&partial, path).at(path)?;
            map()
        };
        Ok(Self { map: current().map_or_else(prepare, Ok)?, kernel: Kernel::fastest() })
    }

    fn tiles(&self, matrix: &Matrix) -> &[Tile] {
        &bytemuck::cast_slice(&self.map[HEADER..])[matrix.tiles.clone()]
    }

    pub fn row(&self, matrix: &Matrix, index: usize) -> impl Iterator<Item = f32> {
        let (width, row) = (matrix.columns / BLOCK, index % PANEL);
        self.tiles(matrix)[index / PANEL * width..][..width].iter().flat_map(move |tile| {
            let quants = tile.groups.iter().flat_map(move |rows| rows[row]);
            quants.map(move |quant| f32::from(quant) * tile.scales[row])
        })
    }

    /// `matrix` times each token of `input`, as a row per token.
    pub fn multiply(&self, matrix: &Matrix, input: &Input) -> Vec<f32> {
        /// Less work than this is not worth handing to another thread.
        const TILES_PER_TASK: usize = 256;
        let width = matrix.columns / BLOCK;
        let mut sums = vec![[0.0; PANEL]; matrix.rows.div_ceil(PANEL) * input.tokens];
        (self.tiles(matrix).par_chunks(width).zip(sums.par_chunks_mut(input.tokens)))
            .with_min_len(TILES_PER_TASK.div_ceil(width * input.tokens))
            .for_each(|(panel, sums)| self.kernel.multiply(panel, &input.blocks, sums));
        math::by_token(sums.as_flattened(), input.tokens, PANEL, matrix.rows)
    }
}
