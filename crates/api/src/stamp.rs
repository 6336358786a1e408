use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sousa_model::Time;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

/// A time in RFC 3339.
#[derive(Clone, Copy, Debug)]
pub struct Stamp(pub Time, pub Offset);

impl Stamp {
    pub fn new(time: Time, zone: &TimeZone) -> Stamp {
        Stamp(time, zone.to_offset(time.timestamp()))
    }

    pub fn utc(time: Time) -> Stamp {
        Stamp(time, Offset::UTC)
    }
}

impl PartialSchema for Stamp {
    fn schema() -> utoipa::openapi::RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(Type::String)
            .format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)))
            .into()
    }
}

impl ToSchema for Stamp {}

impl std::fmt::Display for Stamp {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.timestamp().display_with_offset(self.1).fmt(f)
    }
}

impl Serialize for Stamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Stamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Stamp, D::Error> {
        let text = String::deserialize(deserializer)?;
        let time = text.parse::<Timestamp>().map_err(serde::de::Error::custom)?;
        Ok(Stamp(
            time.into(),
            Pieces::parse(&text).ok().and_then(|pieces| pieces.to_numeric_offset()).unwrap_or(Offset::UTC),
        ))
    }
}
