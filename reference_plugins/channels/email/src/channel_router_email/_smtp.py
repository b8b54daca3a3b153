"""One SMTP connection, always encrypted. Here 4xx is temporary and 5xx permanent, the reverse of HTTP."""

import ssl
from contextlib import suppress
from email.message import EmailMessage

import aiosmtplib

from channel_router_email._account import TIMEOUT, Account, LoginRefused
from channel_sdk import FatalError, PermanentError, TemporaryError

#: Seconds to wait for the answer to QUIT, on which nothing depends.
QUIT_TIMEOUT = 2.0
#: Seconds to wait when the account has sent all the mail that it may for the day.
QUOTA_WAIT = 3600.0


async def submit(account: Account, mail: EmailMessage | None) -> None:
    """Log in and send `mail`. With None, only prove the credentials."""
    config = account.config
    implicit = config.smtp_tls == "implicit"
    smtp = aiosmtplib.SMTP(
        hostname=config.smtp_host,
        port=config.smtp_port or (465 if implicit else 587),
        use_tls=implicit,
        start_tls=False,
        tls_context=account.tls,
        local_hostname=config.address.partition("@")[2],
        timeout=TIMEOUT,
    )

    async def connect(secret: str) -> None:
        smtp.close()
        await smtp.connect()
        await smtp.ehlo()
        if not implicit:
            if not smtp.supports_extension("starttls"):
                raise FatalError("the SMTP server offers no STARTTLS: check `smtp_port` and `smtp_tls`")
            await smtp.starttls()
            await smtp.ehlo()
        usable = {"xoauth2"} if config.oauth else set(smtp.supported_auth_methods)
        if not usable.intersection(smtp.server_auth_methods):
            raise FatalError("the SMTP server does not offer this kind of login: check `smtp_port`")
        try:
            await (smtp.auth_xoauth2 if config.oauth else smtp.login)(account.username, secret)
        except aiosmtplib.SMTPAuthenticationError as error:
            if error.code < 500:
                raise
            raise LoginRefused(f"the SMTP server refused the login ({error.code} {error.message})") from None

    try:
        await account.log_in(connect)
        if mail is not None:  # Giving up early could send it twice, so only the router's time limit applies.
            await smtp.sendmail(config.address, [str(mail["To"])], mail.as_bytes(), timeout=None)
        with suppress(aiosmtplib.SMTPException, OSError):  # The mail has gone, and must not go again.
            await smtp.quit(timeout=QUIT_TIMEOUT)
    except (aiosmtplib.SMTPException, OSError) as error:
        raise _translated(error) from None
    finally:
        smtp.close()


def _translated(error: Exception) -> Exception:
    for cause in (error, error.__cause__):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return FatalError(f"check `smtp_host` and `ca_file`: {cause}")
    if isinstance(error, aiosmtplib.SMTPRecipientsRefused):
        error = error.recipients[0]
    if isinstance(error, aiosmtplib.SMTPResponseException):
        text = f"the SMTP server answered {error.code} {error.message}"
        if error.message.startswith("5.4.5") or "SubmissionQuotaExceeded" in error.message:  # Gmail, Exchange
            return TemporaryError(text, QUOTA_WAIT)
        return PermanentError(text) if error.code >= 500 else TemporaryError(text)
    return TemporaryError(f"SMTP failed ({type(error).__name__}: {error})")
