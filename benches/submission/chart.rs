//! Draws the headline instruction counts as SVG: a panel for each level, a column for each release.

use crate::contender::Contender;
use crate::report::{Level, Quantity, Report, Row};

const PANELS: [(Level, &str, &[&str]); 2] = [
    (
        Level::Adapter,
        "Instructions of the adapter and the loaders for one operation",
        &["launch", "launch_event", "unordered_launch", "barrier", "copy", "replay_10", "allocate_100"],
    ),
    (
        Level::Stack,
        "Instructions on the calling thread of a SYCL program, on Intel's driver with no GPU",
        &[
            "launch",
            "stream_handoff",
            "unordered_barrier",
            "unordered_fork_join",
            "decode_step",
            "dynamics_step",
        ],
    ),
];

// The layout, in pixels.
const MARGIN: usize = 16;
const LABELS: usize = 150;
const COLUMN: usize = 340;
const LONGEST_BAR: f64 = 260.0;
const BAR: usize = 12;
const LINE: usize = 22;
const LEGEND_ENTRY: usize = 130;

fn colour(contender: Contender) -> &'static str {
    match contender {
        Contender::Zeal => "#d9480f",
        Contender::Pipelined => "#f5a25d",
        Contender::V2 => "#1864ab",
        Contender::Legacy => "#74b3e8",
        Contender::Raw => "#868e96",
    }
}

/// The elements so far, and how far down they reach.
struct Canvas {
    elements: String,
    y: usize,
}

impl Canvas {
    fn text(&mut self, x: usize, y: usize, style: &str, text: &str) {
        self.elements += &format!("<text x=\"{x}\" y=\"{}\"{style}>{text}</text>\n", y + BAR - 2);
    }

    /// A bar with a text after it.
    fn bar(&mut self, (x, y): (usize, usize), length: usize, contender: Contender, style: &str, text: &str) {
        let (height, fill) = (BAR - 1, colour(contender));
        self.elements +=
            &format!("<rect x=\"{x}\" y=\"{y}\" width=\"{length}\" height=\"{height}\" fill=\"{fill}\"/>\n");
        self.text(x + length + 4, y, style, text);
    }

    /// One scenario's bars on one release, scaled to the longest. Gives their height.
    fn group(&mut self, x: usize, report: &Report, row: Row) -> usize {
        let quantity =
            if row.level == Level::Adapter { Quantity::OwnInstructions } else { Quantity::Instructions };
        let value = |contender| Some((contender, report.value(row, contender, quantity)?));
        let bars: Vec<_> = report.distinct(|figure| figure.contender).into_iter().filter_map(value).collect();
        let most = bars.iter().map(|&(_, value)| value).fold(1.0, f64::max);
        for (index, &(contender, value)) in bars.iter().enumerate() {
            let (corner, length) = ((x, self.y + index * BAR), (value / most * LONGEST_BAR).ceil() as usize);
            self.bar(corner, length, contender, " font-size=\"10\"", &quantity.format(value));
        }
        bars.len() * BAR
    }
}

pub fn draw(report: &Report) -> String {
    let mut canvas = Canvas { elements: String::new(), y: MARGIN };
    for (index, contender) in report.distinct(|figure| figure.contender).into_iter().enumerate() {
        canvas.bar((MARGIN + index * LEGEND_ENTRY, canvas.y), BAR, contender, "", contender.title());
    }
    let releases = report.distinct(|figure| figure.release);
    let columns: Vec<_> = releases.into_iter().zip((MARGIN + LABELS..).step_by(COLUMN)).collect();
    for (level, title, scenarios) in PANELS {
        canvas.text(MARGIN, canvas.y + LINE, " font-weight=\"bold\" font-size=\"14\"", title);
        for &(release, x) in &columns {
            canvas.text(x, canvas.y + 2 * LINE, "", &format!("release {}", release.name()));
        }
        canvas.y += 3 * LINE;
        for &scenario in scenarios {
            let heights =
                columns.iter().map(|&(release, x)| canvas.group(x, report, Row { level, scenario, release }));
            if let Some(height @ 1..) = heights.max() {
                canvas.text(MARGIN, canvas.y + (height - BAR) / 2, "", scenario);
                canvas.y += height + BAR;
            }
        }
        canvas.y -= BAR;
    }
    canvas.text(
        MARGIN,
        canvas.y + BAR,
        " font-style=\"italic\"",
        "Shorter is better. Each group has its own scale.",
    );
    let (width, height) = (MARGIN + LABELS + COLUMN * columns.len().max(2), canvas.y + LINE + MARGIN);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"sans-serif\" font-size=\"12\" fill=\"#212529\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
        canvas.elements
    )
}
