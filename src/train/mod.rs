//! The training loop: [`Model`], with its metrics and callbacks.
//!
//! ```
//! use wspore::data::Dataset;
//! use wspore::prelude::*;
//! use wspore::train::{Metric, Model};
//!
//! let random = Generator::new(0, &Device::auto()?)?;
//! let x = random.normal([64, 3], 0.0, 1.0, DType::F32)?;
//! let data = Dataset::from_tensors((x.clone(), x.argmax(1)?))?.shuffle(0).batch(16)?;
//! let net = nn::Linear::new(3, 3, &random)?;
//! let optimizer = Optimizer::new(&net, optim::Adam::new(0.1))?;
//! let model = Model::classifier(&net, Reduction::Mean, &optimizer).metric(Metric::accuracy());
//! model.train(10, &data)?;
//! assert!(model.evaluate(&data)?.get("accuracy")? > 0.9);
//! # Ok::<(), wspore::Error>(())
//! ```

mod callbacks;
mod classes;
mod compiled;
mod history;
mod metric;
mod metrics;
mod model;
mod options;
mod plot;
mod position;
mod progress;
mod ranks;
mod run;
mod store;
mod trainer;

pub use callbacks::{BestCheckpoint, CsvLog, EarlyStopping, PeriodicCheckpoint, PlotLog, ReduceOnPlateau};
pub use classes::Average;
pub use history::{History, Monitor, Scores};
pub use metric::Metric;
pub use metrics::Metrics;
pub use model::Model;
pub use options::TrainOptions;
pub use run::{Callback, TrainingRun};
