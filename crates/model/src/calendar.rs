use std::collections::BTreeSet;

use jiff::Span;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A business calendar. Monday to Friday are working days, but for these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Calendar {
    #[schema(value_type = Vec<String>, example = json!(["2024-10-01"]))]
    pub holidays: BTreeSet<Date>,
    /// Saturdays and Sundays that are worked.
    #[schema(value_type = Vec<String>, example = json!(["2024-10-12"]))]
    pub working_days: BTreeSet<Date>,
}

impl Calendar {
    pub fn is_working(&self, date: Date) -> bool {
        self.working_days.contains(&date)
            || date.weekday().to_monday_zero_offset() < 5 && !self.holidays.contains(&date)
    }

    /// The nearest working day before `date`, with a `step` of -1, or after it, with 1.
    pub fn neighbour(&self, date: Date, step: i32) -> Option<Date> {
        date.series(Span::new().days(step)).skip(1).find(|&day| self.is_working(day))
    }
}
