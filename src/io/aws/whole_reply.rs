//! Refuses an XML description that was cut short.
//!
//! The SDK reads what there is and fills the rest with zeros, which would pass for an empty group.

use aws_sdk_autoscaling::config::interceptors::AfterDeserializationInterceptorContextRef;
use aws_sdk_autoscaling::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_autoscaling::error::BoxError;

#[derive(Debug)]
pub struct WholeReply;

impl Intercept for WholeReply {
    fn name(&self) -> &'static str {
        "WholeReply"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = String::from_utf8_lossy(context.response().body().bytes().unwrap_or_default());
        if body.contains("<Describe") && !body.trim_end().ends_with("Response>") {
            return Err("the reply was cut short".into());
        }
        Ok(())
    }
}
