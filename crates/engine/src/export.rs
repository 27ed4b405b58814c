//! A run's draws as one table, with a row for each draw and its labels in the headings.

use std::io::Write;
use std::sync::Arc;

use forge_inference::columns::Column;
use parquet::basic::{Repetition, Type as Physical};
use parquet::data_type::{DoubleType, Int64Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use crate::predict::{Fit, PredictOptions, groups, spreadsheet_text};
use crate::store::PosteriorRun;
use crate::store::arviz::{Group, Kind, TakeRow};
use crate::{Error, Observer};

/// About how many numbers a Parquet row group has.
const ROW_GROUP: usize = 1 << 22;

pub struct DrawTable<'a> {
    run: &'a PosteriorRun,
    /// Each with whether it holds ints.
    headings: Vec<(String, bool)>,
    /// Their places in a whole row.
    places: Vec<usize>,
    /// The outputs that were asked for, row by row.
    asked: Vec<Vec<f64>>,
}

impl<'a> DrawTable<'a> {
    /// It has the outputs that `asked` predicts too.
    pub fn new(
        run: &'a PosteriorRun,
        asked: Option<&Fit>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let headings = ["chain__", "draw__"].map(|name| (name.into(), true)).into();
        let mut table = DrawTable { run, headings, places: Vec::new(), asked: Vec::new() };
        table.add_headings(&run.groups()?[0]);
        if let Some(fit) = asked {
            groups::predictions(
                fit,
                &PredictOptions::default(),
                observer,
                |groups: &[Group]| {
                    table.add_headings(&groups[0]);
                    groups[0].require_memory()?;
                    (groups[0].each_row)(&mut |row| {
                        table.asked.push(row.into());
                        Ok(())
                    })
                },
            )?;
        }
        table.places = (0..table.headings.len()).collect();
        Ok(table)
    }

    fn add_headings(&mut self, group: &Group) {
        self.headings.extend(group.arrays.iter().flat_map(|array| {
            let name = |slot| (Column::at(&array.variable, slot).name(), array.kind != Kind::Real);
            (0..array.variable.elements()).map(name)
        }));
    }

    /// The elements, after the chain and the draw.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.headings[2..].iter().map(|heading| &heading.0[..])
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.places.retain(|&at| at < 2 || is_wanted(&self.headings[at].0));
    }

    fn each_row(&self, take: &mut TakeRow) -> Result<(), Error> {
        let (draws, mut count) = (self.run.samples()[1], 0);
        (self.run.groups()?[0].each_row)(&mut |own| {
            let place =
                [self.run.summary.chains[count / draws].chain, count % draws + 1].map(|n| n as f64);
            let whole =
                [&place[..], own, self.asked.get(count).map_or(&[][..], Vec::as_slice)].concat();
            count += 1;
            take(&Vec::from_iter(self.places.iter().map(|&at| whole[at])))
        })
    }

    pub fn write_csv(&self, file: impl Write) -> Result<(), Error> {
        let mut writer = csv::Writer::from_writer(file);
        writer.write_record(
            self.places.iter().map(|&at| spreadsheet_text(&self.headings[at].0).into_owned()),
        )?;
        self.each_row(&mut |row| {
            let cells =
                row.iter().zip(&self.places).map(|(&value, &at)| match self.headings[at].1 {
                    true => (value as i64).to_string(),
                    false => format!("{value:?}"),
                });
            Ok(writer.write_record(cells)?)
        })?;
        Ok(writer.flush()?)
    }

    pub fn write_parquet(&self, file: impl Write + Send) -> Result<(), Error> {
        let fields = self.places.iter().map(|&at| {
            let (name, is_int) = &self.headings[at];
            let field = Type::primitive_type_builder(
                name,
                if *is_int { Physical::INT64 } else { Physical::DOUBLE },
            );
            field.with_repetition(Repetition::REQUIRED).build().map(Arc::new)
        });
        let schema =
            Type::group_type_builder("draws").with_fields(fields.collect::<Result<_, _>>()?);
        let mut writer =
            SerializedFileWriter::new(file, schema.build()?.into(), Default::default())?;
        let (mut held, mut left) = (Vec::new(), self.run.samples().iter().product::<usize>());
        self.each_row(&mut |row| {
            held.extend_from_slice(row);
            left -= 1;
            if held.len() < ROW_GROUP && left > 0 {
                return Ok(());
            }
            let mut group = writer.next_row_group()?;
            for (first, &at) in self.places.iter().enumerate() {
                let values = held[first..].iter().copied().step_by(row.len());
                let mut column = group.next_column()?.expect("the schema has it");
                match self.headings[at].1 {
                    true => column.typed::<Int64Type>().write_batch(
                        &Vec::from_iter(values.map(|x| x as i64)),
                        None,
                        None,
                    ),
                    false => column.typed::<DoubleType>().write_batch(
                        &Vec::from_iter(values),
                        None,
                        None,
                    ),
                }?;
                column.close()?;
            }
            held.clear();
            Ok(group.close().map(drop)?)
        })?;
        Ok(writer.close().map(drop)?)
    }
}
