//! The report as SVG charts. Axes of figures are logarithmic, except in a timeline.

use std::iter;
use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::findings::{Axis, Curve, Unit};
use crate::bench::summary::Spread;
use crate::units::figure;

const FONT: &str = "sans-serif";
const PANEL: (u32, u32) = (440, 340);
const GRID: RGBColor = RGBColor(228, 228, 228);
const MARK: RGBColor = RGBColor(170, 170, 170);
/// Okabe and Ito's, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

fn svg(size: (u32, u32), draw: impl FnOnce(&Area) -> Result<()>) -> Result<String> {
    let mut text = String::new();
    {
        let area = SVGBackend::with_string(&mut text, size).into_drawing_area();
        area.fill(&WHITE)?;
        draw(&area)?;
        area.present()?;
    }
    Ok(text)
}

/// A bar from 1x to each median, and a line across its spread.
pub fn speed_ups(rival: &str, rows: &[(&str, &Spread)]) -> Result<String> {
    let count = rows.len() as i32;
    let ends = || rows.iter().flat_map(|(_, it)| [it.min, it.max]).chain([1.0]);
    let range = ends().fold(1.0, f64::min) / 1.3..ends().fold(1.0, f64::max) * 2.0;
    let ticks = [0.01, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 1000.0];
    let ticks = ticks.into_iter().filter(|tick| range.contains(tick)).collect();
    svg((760, 70 + 28 * (count as u32 + 1)), |area| {
        let mut chart = ChartBuilder::on(area)
            .margin(12)
            .x_label_area_size(46)
            .y_label_area_size(220)
            .build_cartesian_2d(range.log_scale().with_key_points(ticks), count..-1)?;
        let name = |row: &i32| rows.get(*row as usize).map_or("", |it| it.0).to_owned();
        chart
            .configure_mesh()
            .disable_y_mesh()
            .bold_line_style(GRID)
            .label_style((FONT, 16))
            .x_desc(format!("speed-up over {rival}: median, least and greatest"))
            .x_label_formatter(&|ratio| format!("{ratio}x"))
            .y_labels(rows.len() + 2)
            .y_label_formatter(&name)
            .draw()?;
        for (row, (_, Spread { median, min, max })) in (0..).zip(rows) {
            let colour = COLOURS[usize::from(*median < 1.0)];
            let bar = PathElement::new([(1.0, row), (*median, row)], colour.stroke_width(16));
            chart.draw_series([bar, PathElement::new([(*min, row), (*max, row)], BLACK)])?;
            let label = Text::new(format!("{}x", figure(*median)), (6, -6), (FONT, 15));
            chart.draw_series([EmptyElement::at((max.max(1.0), row)) + label])?;
        }
        Ok(())
    })
}

/// A panel for each figure of a family of curves, with the legend below.
pub fn curves(family: &[Curve]) -> Result<String> {
    side_by_side(family, |area, index| panel(area, family, index))
}

/// The same for curves over seconds, with a band across each of `marks`.
pub fn timeline(family: &[Curve], marks: &[Range<f64>]) -> Result<String> {
    side_by_side(family, |area, index| timeline_panel(area, family, index, marks))
}

fn side_by_side(family: &[Curve], panel: impl Fn(&Area, usize) -> Result<()>) -> Result<String> {
    let figures = family[0].y.len();
    svg((PANEL.0 * figures as u32, PANEL.1 + 30), |area| {
        let (panels, legend) = area.split_vertically(PANEL.1);
        for (index, area) in panels.split_evenly((1, figures)).iter().enumerate() {
            panel(area, index)?;
        }
        for ((curve, colour), x) in family.iter().zip(COLOURS).zip((80..).step_by(140)) {
            legend.draw(&PathElement::new([(x, 12), (x + 20, 12)], colour.stroke_width(3)))?;
            legend.draw(&Text::new(curve.name.as_str(), (x + 26, 6), (FONT, 16)))?;
        }
        Ok(())
    })
}

fn panel(area: &Area, family: &[Curve], index: usize) -> Result<()> {
    let (x, y) = (&family[0].x, &family[0].y[index]);
    let line = |curve: &Curve| -> Vec<_> {
        let points = curve.points.iter().map(|point| (point.x, point.y[index].median));
        points.filter(|(_, y)| *y > 0.0).collect()
    };
    let labelled = family[0].points.iter().step_by(family[0].points.len().div_ceil(5));
    let steps = labelled.map(|point| point.x).collect();
    let across = bounds(family.iter().flat_map(line).map(|point| point.0));
    // Panels of one unit share their scale.
    let alike = |(axis, _): &(&Axis, _)| axis.unit == y.unit;
    let points = family.iter().flat_map(|curve| &curve.points);
    let values = points.flat_map(|point| family[0].y.iter().zip(&point.y).filter(alike));
    let up = decades(bounds(values.map(|(_, spread)| spread.median)));
    let ticks = iter::successors(Some(up.start), |tick| Some(tick * 10.0));
    let ticks = ticks.take_while(|tick| *tick < up.end * 2.0).collect();
    let mut chart = ChartBuilder::on(area)
        .margin(14)
        .x_label_area_size(44)
        .y_label_area_size(84)
        .build_cartesian_2d(
        (across.start / 1.3..across.end * 1.3).log_scale().with_key_points(steps),
        (up.start / 1.01..up.end * 1.01).log_scale().with_key_points(ticks),
    )?;
    chart
        .configure_mesh()
        .bold_line_style(GRID)
        .label_style((FONT, 15))
        .x_desc(&x.name)
        .y_desc(&y.name)
        .x_label_formatter(&|value| tick(x.unit, *value))
        .y_label_formatter(&|value| tick(y.unit, *value))
        .draw()?;
    for (curve, colour) in family.iter().zip(COLOURS) {
        chart.draw_series([PathElement::new(line(curve), colour.stroke_width(2))])?;
        chart.draw_series(line(curve).into_iter().map(|at| Circle::new(at, 3, colour.filled())))?;
    }
    Ok(())
}

fn timeline_panel(area: &Area, family: &[Curve], index: usize, marks: &[Range<f64>]) -> Result<()> {
    let (x, y) = (&family[0].x, &family[0].y[index]);
    let line = |curve: &Curve| -> Vec<_> {
        curve.points.iter().map(|point| (point.x, point.y[index].median)).collect()
    };
    let points = || family.iter().flat_map(line);
    let (end, top) =
        (bounds(points().map(|at| at.0)).end, bounds(points().map(|at| at.1)).end * 1.1);
    let mut chart = ChartBuilder::on(area)
        .margin(14)
        .x_label_area_size(44)
        .y_label_area_size(84)
        .build_cartesian_2d(0.0..end, 0.0..top)?;
    let label = |unit, value: f64| if value > 0.0 { tick(unit, value) } else { "0".to_owned() };
    chart
        .configure_mesh()
        .bold_line_style(GRID)
        .max_light_lines(0)
        .label_style((FONT, 15))
        .x_desc(&x.name)
        .y_desc(&y.name)
        .x_labels(7)
        .y_labels(7)
        .x_label_formatter(&|value| label(x.unit, *value))
        .y_label_formatter(&|value| label(y.unit, *value))
        .draw()?;
    for mark in marks {
        // The outline keeps a band that is under a pixel wide in sight.
        let band = |style| Rectangle::new([(mark.start, 0.0), (mark.end, top)], style);
        chart.draw_series([band(MARK.filled()), band(MARK.stroke_width(1))])?;
    }
    for (curve, colour) in family.iter().zip(COLOURS) {
        chart.draw_series([PathElement::new(line(curve), colour.stroke_width(2))])?;
    }
    Ok(())
}

fn bounds(values: impl Iterator<Item = f64>) -> Range<f64> {
    let ranges = values.filter(|value| *value > 0.0).map(|value| value..value);
    ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(1.0..1.0)
}

/// Widens a range to powers of ten.
fn decades(range: Range<f64>) -> Range<f64> {
    10f64.powf(range.start.log10().floor())..10f64.powf(range.end.log10().floor() + 1.0)
}

/// `1 µs`, where a table would have `1.00 µs`.
fn tick(unit: Unit, value: f64) -> String {
    match unit {
        Unit::Bytes | Unit::Count => unit.show(value),
        // A power of ten that is a rounding error short would get the smaller unit.
        _ => unit.show(value * (1.0 + 1e-9)).replace(".00 ", " ").replace(".0 ", " "),
    }
}
