//! Latency and bandwidth against size, side by side, as SVG.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::report::Measurement;
use super::rows::Figure;
use crate::{Result, text};

const PANEL: (u32, u32) = (560, 420);
/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

struct Panel {
    title: &'static str,
    figures: &'static [Figure],
    value: fn(&Measurement) -> f64,
    label: fn(f64) -> String,
}

const PANELS: [Panel; 2] = [
    Panel {
        title: "Latency",
        figures: &[Figure::Latency],
        value: |measured| measured.sample.ns_per_op(),
        label: text::time,
    },
    Panel {
        title: "Bandwidth",
        figures: &[Figure::Bandwidth, Figure::Rate],
        value: Measurement::bytes_per_second,
        label: text::bandwidth,
    },
];

/// A row's name, and its points as the logarithm of the size and the value.
type Curve = (String, Vec<(f64, f64)>);

pub fn draw(measurements: &[Measurement]) -> Result<String> {
    let mut panels = Vec::from_iter(PANELS.iter().map(|panel| (panel, panel.curves(measurements))));
    panels.retain(|(_, curves)| !curves.is_empty());
    let (mut svg, count) = (String::new(), panels.len().max(1));
    {
        let size = (PANEL.0 * count as u32, PANEL.1);
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        for ((panel, curves), area) in panels.iter().zip(page.split_evenly((1, count))) {
            panel.draw(&area, curves)?;
        }
        page.present()?;
    }
    Ok(svg)
}

impl Panel {
    fn curves(&self, measurements: &[Measurement]) -> Vec<Curve> {
        let rows = measurements.chunk_by(|one, next| one.line.label() == next.line.label());
        let curve = |row: &[Measurement]| {
            // A logarithmic axis has no place for zero.
            let sized = row.iter().filter(|point| point.line.bytes > 0);
            let mut points =
                Vec::from_iter(sized.map(|at| ((at.line.bytes as f64).log2(), (self.value)(at))));
            points.sort_by(|one, other| one.0.total_cmp(&other.0));
            (!points.is_empty()).then_some((row[0].line.label(), points))
        };
        rows.filter(|row| self.figures.contains(&row[0].line.row.figure))
            .filter_map(curve)
            .collect()
    }

    fn draw(&self, area: &DrawingArea<SVGBackend<'_>, Shift>, curves: &[Curve]) -> Result<()> {
        let points = curves.iter().flat_map(|curve| &curve.1);
        let (left, right) = extent(points.clone().map(|point| point.0));
        let (bottom, top) = extent(points.map(|point| point.1.log10()));
        let values = 10f64.powf(bottom.floor())..10f64.powf(top.floor() + 1.0);
        let mut chart = ChartBuilder::on(area)
            .caption(self.title, ("sans-serif", 22))
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(72)
            .build_cartesian_2d(left.floor() - 1.0..right.ceil() + 1.0, values.log_scale())?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .label_style(("sans-serif", 14))
            .x_desc("size")
            .x_labels((right - left + 3.0).min(8.0) as usize)
            .x_label_formatter(&|power| text::size(power.exp2() as usize))
            .y_label_formatter(&|&value| (self.label)(value))
            .draw()?;
        for ((name, points), colour) in curves.iter().zip(COLOURS.iter().cycle()) {
            let pen = colour.filled().stroke_width(2);
            chart
                .draw_series(LineSeries::new(points.iter().copied(), pen).point_size(3))?
                .label(name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], pen));
        }
        let mut legend = chart.configure_series_labels();
        let has_room_above = self.figures.contains(&Figure::Latency);
        legend
            .position(if has_room_above {
                SeriesLabelPosition::UpperLeft
            } else {
                SeriesLabelPosition::LowerRight
            })
            .label_font(("sans-serif", 15));
        Ok(legend.background_style(WHITE.mix(0.8)).draw()?)
    }
}

fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(least, most), value| (least.min(value), most.max(value)))
}
