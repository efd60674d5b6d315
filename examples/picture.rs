//! Makes the README's picture from the real `whyslow demo --tui`: `cargo run --release --example picture`.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/whyslow/pty.rs"]
mod pty;

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use vt100::{Cell, Color, Screen};

use crate::pty::Pty;

const COLUMNS: u16 = 120;
const ROWS: u16 = 30;
/// The demo's clerks are still at work then.
const MOMENT: Duration = Duration::from_millis(2900);

const CELL_WIDTH: f64 = 9.0;
const CELL_HEIGHT: f64 = 18.0;
const BASELINE: f64 = 14.0;
const MARGIN: f64 = 12.0;
const FONT: &str = "15px 'DejaVu Sans Mono',Menlo,Consolas,monospace";
const PAPER: &str = "#16181d";
const INK: &str = "#d7dae0";
const PALETTE: [&str; 8] = ["#3f4451", "#f0717a", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", INK];
const GREY: &str = "#7f8796";

fn main() -> Result<()> {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let build = ["build", "--workspace", "--bins", "--profile", profile];
    ensure!(Command::new(env!("CARGO")).args(build).current_dir(project).status()?.success(), "the build failed");
    let this = env::current_exe()?;
    let whyslow = this.ancestors().nth(2).context("this is not in cargo's target folder")?.join("whyslow");

    let folder = tempfile::tempdir()?;
    let pty = Pty::start(Pty::command(&whyslow).args(["demo", "--tui"]).current_dir(&folder), COLUMNS, ROWS);
    pty.wait_until("the UI opens", Screen::alternate_screen);
    let screen = pty.idle(MOMENT);
    let text = screen.contents();
    ensure!(text.contains("post_entry"), "the search had not found the lock; is the machine busy?\n{text}");
    for private in [project, folder.path(), &whyslow] {
        ensure!(!text.contains(&*private.to_string_lossy()), "the screen shows {}:\n{text}", private.display());
    }
    fs::write(project.join("docs/tui.svg"), svg(&screen)?)?;
    println!("{text}\nWrote docs/tui.svg");
    Ok(())
}

#[derive(Clone, PartialEq)]
struct Look {
    ink: String,
    paper: String,
    is_bold: bool,
    is_dim: bool,
}

impl Look {
    fn of(cell: &Cell) -> Self {
        let (ink, paper) = (colour(cell.fgcolor(), INK), colour(cell.bgcolor(), PAPER));
        let (ink, paper) = if cell.inverse() { (paper, ink) } else { (ink, paper) };
        Self { ink, paper, is_bold: cell.bold(), is_dim: cell.dim() }
    }

    fn attributes(&self) -> String {
        let weight = if self.is_bold { r#" font-weight="bold""# } else { "" };
        format!(r#"fill="{}"{weight}{}"#, self.ink, if self.is_dim { r#" opacity=".6""# } else { "" })
    }
}

/// The UI keeps to the sixteen colours that a terminal's theme defines.
fn colour(colour: Color, default: &str) -> String {
    match colour {
        Color::Idx(8) => GREY.into(),
        Color::Idx(index @ ..16) => PALETTE[usize::from(index % 8)].into(),
        Color::Rgb(red, green, blue) => format!("#{red:02x}{green:02x}{blue:02x}"),
        Color::Default | Color::Idx(_) => default.into(),
    }
}

fn svg(screen: &Screen) -> Result<String> {
    let (width, height) =
        (f64::from(COLUMNS) * CELL_WIDTH + 2.0 * MARGIN, f64::from(ROWS) * CELL_HEIGHT + 2.0 * MARGIN);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" style="font:{FONT}">
<title>whyslow demo --tui</title>
<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>
"#
    );
    for row in 0..ROWS {
        let place = |column| Some((MARGIN + f64::from(column) * CELL_WIDTH, screen.cell(row, column)?));
        let cells: Vec<_> = (0..COLUMNS).filter_map(place).collect();
        for run in cells.chunk_by(|(_, a), (_, b)| Look::of(a) == Look::of(b)) {
            write_run(&mut svg, run, MARGIN + f64::from(row) * CELL_HEIGHT)?;
        }
    }
    Ok(svg + "</svg>\n")
}

/// Each character is placed singly and bars are drawn as rectangles, so that the picture is right in any font.
fn write_run(svg: &mut String, run: &[(f64, &Cell)], top: f64) -> Result<()> {
    let Some(&(left, first)) = run.first() else { return Ok(()) };
    let look = Look::of(first);
    if look.paper != PAPER {
        let (width, paper) = (run.len() as f64 * CELL_WIDTH, &look.paper);
        writeln!(svg, r#"<rect x="{left}" y="{top}" width="{width}" height="{CELL_HEIGHT}" fill="{paper}"/>"#)?;
    }
    let (mut places, mut text, mut bars) = (Vec::new(), String::new(), String::new());
    for (x, letter) in run.iter().filter_map(|(x, cell)| Some((x, cell.contents().chars().next()?))) {
        match letter {
            ' ' => {}
            '▁'..='█' => {
                let height = CELL_HEIGHT * f64::from(u32::from(letter) - u32::from('▀')) / 8.0;
                write!(bars, "M{x} {}h{CELL_WIDTH}v-{height}h-{CELL_WIDTH}z", top + CELL_HEIGHT)?;
            }
            _ => {
                places.push(x.to_string());
                text.push(letter);
            }
        }
    }
    if !bars.is_empty() {
        writeln!(svg, r#"<path d="{bars}" shape-rendering="crispEdges" {}/>"#, look.attributes())?;
    }
    if !text.is_empty() {
        let (places, text) = (places.join(" "), text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
        writeln!(svg, r#"<text x="{places}" y="{}" {}>{text}</text>"#, top + BASELINE, look.attributes())?;
    }
    Ok(())
}
