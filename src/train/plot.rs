//! A history as an SVG picture.

use super::history::{History, brief};

const WIDTH: usize = 640;
const PANEL_HEIGHT: usize = 190;
/// The frame within a panel: left, top, width and height.
const FRAME: [f64; 4] = [80.0, 30.0, 540.0, 130.0];
/// Of the training and the validation curve, from Okabe and Ito's palette for colour-blind readers.
const COLOURS: [&str; 2] = ["#0072b2", "#d55e00"];

impl History {
    /// A panel for each score over the epochs, with its training and validation curves.
    pub fn to_svg(&self) -> String {
        let has = |name: &str| self.names().any(|own| own == name);
        let names: Vec<_> = self.names().filter(|name| !name.strip_prefix("val_").is_some_and(has)).collect();
        let height = PANEL_HEIGHT * names.len().max(1);
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
             font-family=\"sans-serif\" font-size=\"12\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
        );
        for (row, name) in names.into_iter().enumerate() {
            let curves = [name.to_owned(), format!("val_{name}")].into_iter().filter(|name| has(name));
            let curves: Vec<_> = curves.map(|name| (escape(&name), self.series(&name))).collect();
            svg += &format!("<g transform=\"translate(0 {})\">\n{}</g>\n", row * PANEL_HEIGHT, panel(&curves));
        }
        svg + "</svg>\n"
    }
}

fn panel(curves: &[(String, Vec<f32>)]) -> String {
    let [left, top, width, height] = FRAME;
    let finite = || curves.iter().flat_map(|(_, values)| values).copied().filter(|value| value.is_finite());
    let [low, high] = [f32::min, f32::max].map(|pick| f64::from(finite().reduce(pick).unwrap_or(0.0)));
    let fraction = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.5 };
    let last = curves[0].1.len() - 1;
    let x = |epoch: usize| left + width * fraction(epoch as f64, last as f64);
    let y = |value: f64| top + height * (1.0 - fraction(value - low, high - low));
    let label = |x: f64, y: f64, anchor, colour, text: &str| {
        format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\" fill=\"{colour}\">{text}</text>\n")
    };

    let mut svg = label(left + width, top - 10.0, "end", "#555", "by epoch");
    for value in [low, (low + high) / 2.0, high] {
        svg += &format!("<path d=\"M{left} {:.1}h{width}\" stroke=\"#ddd\"/>\n", y(value));
        svg += &label(left - 8.0, y(value) + 4.0, "end", "#555", &brief(value as f32));
    }
    for epoch in (0..=last).step_by(last / 10 + 1) {
        svg += &label(x(epoch), top + height + 18.0, "middle", "#555", &(epoch + 1).to_string());
    }
    for (position, ((name, values), colour)) in curves.iter().zip(COLOURS).enumerate() {
        svg += &label(left + 220.0 * position as f64, top - 10.0, "start", colour, name);
        let points = values.iter().enumerate().filter(|(_, value)| value.is_finite());
        let points: Vec<_> = points.map(|(epoch, &value)| format!("{:.1},{:.1}", x(epoch), y(value.into()))).collect();
        // The first point comes twice, so that a lone one shows as a dot.
        let points = [&points[..points.len().min(1)], &points].concat().join(" ");
        svg += &format!(
            "<polyline points=\"{points}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"2\" stroke-linecap=\"round\"/>\n"
        );
    }
    svg
}

/// `text` as XML character data, which cannot hold control characters at all.
fn escape(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
