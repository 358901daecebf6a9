//! Draws the headline instruction counts as SVG: a panel for each level, a column for each release.

use test_support::Release;

use crate::contender::Contender;
use crate::figure::{Quantity, Run};
use crate::report::Report;

const PANELS: [(Quantity, &str, &[&str]); 2] = [
    (
        Quantity::Instructions,
        "Instructions of all threads of a SYCL program, on Intel's driver with no GPU",
        &[
            "llama_token",
            "decode_step",
            "step_number",
            "torch_eager",
            "solver_loop",
            "dynamics_step",
            "never_repeats",
            "stream_handoff",
            "unordered_fork_join",
        ],
    ),
    (
        Quantity::OwnInstructions,
        "Instructions of the adapter and the loaders for one operation",
        &["launch", "barrier", "copy", "allocate_100"],
    ),
];

const COLOURS: [(Contender, &str); 4] = [
    (Contender::Zeal, "#d9480f"),
    (Contender::Direct, "#f5a25d"),
    (Contender::V2, "#1864ab"),
    (Contender::Legacy, "#74b3e8"),
];

// The layout, in pixels.
const MARGIN: usize = 16;
const LABELS: usize = 150;
const COLUMN: usize = 340;
const LONGEST_BAR: f64 = 260.0;
const BAR: usize = 12;
const LINE: usize = 22;
const LEGEND_ENTRY: usize = 130;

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
    fn bar(&mut self, (x, y): (usize, usize), length: usize, fill: &str, style: &str, text: &str) {
        let height = BAR - 1;
        self.elements +=
            &format!("<rect x=\"{x}\" y=\"{y}\" width=\"{length}\" height=\"{height}\" fill=\"{fill}\"/>\n");
        self.text(x + length + 4, y, style, text);
    }

    /// One scenario's bars on one release, scaled to the longest. Gives their height.
    fn group(
        &mut self,
        x: usize,
        report: &Report,
        scenario: &'static str,
        release: Release,
        quantity: Quantity,
    ) -> usize {
        let bar = |(contender, colour)| {
            Some((colour, report.find(scenario, Run { release, contender }, quantity)?.value))
        };
        let bars: Vec<_> = COLOURS.into_iter().filter_map(bar).collect();
        let most = bars.iter().map(|&(_, value)| value).fold(1.0, f64::max);
        for (index, &(colour, value)) in bars.iter().enumerate() {
            let (corner, length) = ((x, self.y + index * BAR), (value / most * LONGEST_BAR).ceil() as usize);
            self.bar(corner, length, colour, " font-size=\"10\"", &quantity.format(value));
        }
        bars.len() * BAR
    }
}

pub fn draw(report: &Report) -> String {
    let mut canvas = Canvas { elements: String::new(), y: MARGIN };
    for (index, (contender, colour)) in COLOURS.into_iter().enumerate() {
        canvas.bar((MARGIN + index * LEGEND_ENTRY, canvas.y), BAR, colour, "", contender.title());
    }
    let releases = report.distinct(|figure| figure.run.release);
    let columns: Vec<_> = releases.into_iter().zip((MARGIN + LABELS..).step_by(COLUMN)).collect();
    for (quantity, title, scenarios) in PANELS {
        canvas.text(MARGIN, canvas.y + LINE, " font-weight=\"bold\" font-size=\"14\"", title);
        for &(release, x) in &columns {
            canvas.text(x, canvas.y + 2 * LINE, "", &format!("release {}", release.name()));
        }
        canvas.y += 3 * LINE;
        for &scenario in scenarios {
            let heights =
                columns.iter().map(|&(release, x)| canvas.group(x, report, scenario, release, quantity));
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
